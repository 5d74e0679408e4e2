-- Runs lines.lua against nvim-dap's tables, picks the configuration that the first argument names, and writes it with its
-- adapter to chosen.json. The other arguments answer its prompts.
local dap = { adapters = {}, configurations = {} }
package.loaded.dap = dap
dofile("lines.lua")

local name = table.remove(arg, 1)
vim.fn.input = function() return table.remove(arg, 1) end
local chosen = vim.iter(dap.configurations.cpp):find(function(it) return it.name == name end)
-- As in nvim-dap, a function stands for its result.
local configuration = vim.tbl_map(function(it) return type(it) == "function" and it() or it end, chosen)
vim.fn.writefile({ vim.json.encode({ adapter = dap.adapters[chosen.type], configuration = configuration }) }, "chosen.json")
