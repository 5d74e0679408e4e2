-- Uses the server as a person would, and writes what the editor showed to seen.json.
local seen = {}

local function await(what, probe)
  local found
  assert(vim.wait(60000, function() found = probe(); return found end, 20), "no " .. what)
  return found
end

local function edit(file)
  vim.cmd.edit(file)
  return await("client", function() return vim.lsp.get_clients({ bufnr = 0 })[1] end), vim.api.nvim_get_current_buf()
end

local function hints(count)
  return await("hints", function()
    local all = vim.tbl_map(function(it) return it.inlay_hint.label end, vim.lsp.inlay_hint.get({ bufnr = 0 }))
    return #all == count and all
  end)
end

vim.lsp.config("offsight", { on_exit = function(status) seen.status = status end })
local client, source = edit("sycl_first.cpp")
local length = vim.api.nvim_buf_line_count(source)
seen.hints = vim.list_slice(hints(7), 5)

vim.fn.search("value;")
vim.lsp.buf.hover()
local window = await("hover", function() return vim.b[source].lsp_floating_preview end)
seen.hover = vim.iter(vim.api.nvim_buf_get_lines(vim.api.nvim_win_get_buf(window), 0, -1, true)):find(function(line)
  return line:find("=")
end)

local _, watch = edit("kernel.watch")
vim.api.nvim_buf_set_lines(watch, 0, -1, true, { "index + 5", 'sizeof("𝛑") + indx' })
seen.marked = {}
for _, found in ipairs(await("diagnostics", function() return #vim.diagnostic.get(watch) == 2 and vim.diagnostic.get(watch) end)) do
  seen.marked[found.code] = vim.api.nvim_buf_get_text(watch, found.lnum, found.col, found.end_lnum, found.end_col, {})[1]
end

vim.cmd([[2s/indx/value/]])
await("mended line", function() return #vim.diagnostic.get(watch) == 1 end)
seen.watches = hints(2)

vim.api.nvim_buf_set_lines(watch, 2, 2, true, { "workI + 1" })
vim.api.nvim_win_set_cursor(0, { 3, 5 })
local items = client:request_sync("textDocument/completion", vim.lsp.util.make_position_params(0, "utf-16"), 60000, watch)
seen.completion = vim.tbl_map(function(item) return item.label end, items.result)

vim.api.nvim_win_set_cursor(0, { 1, 0 })
vim.lsp.buf.code_action({ apply = true })
await("edit", function() return vim.api.nvim_buf_line_count(source) > length end)
seen.added = table.concat(vim.api.nvim_buf_get_lines(source, length, -1, true), "\n")

client:stop()
await("exit", function() return seen.status end)
vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
