"""offsight's plug-in. In gdb: `source THIS-FILE.py`. In lldb: `command script import THIS-FILE.py`."""


def _load_offsight() -> None:
    # The debugger's scripts share one namespace, so everything else lives in a package of its own.
    import linecache
    import sys
    import types

    sources: dict[str, str] = {}
    if "offsight_plugin" in sys.modules:
        print("offsight: the plug-in is already loaded")
        return
    package = sys.modules["offsight_plugin"] = types.ModuleType("offsight_plugin")
    for name, source in sources.items():
        module = types.ModuleType(f"offsight_plugin.{name}")
        module.__package__ = package.__name__
        sys.modules[module.__name__] = module
        setattr(package, name, module)
        file = f"offsight_plugin/{name}.py"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        exec(compile(source, file, "exec"), module.__dict__)
    if hasattr(package, "gdb_plugin"):
        package.gdb_plugin.install()


def __lldb_init_module(debugger: object, namespace: "dict[str, object]") -> None:
    import sys

    package = namespace["offsight_plugin"] = sys.modules["offsight_plugin"]
    package.lldb_plugin.install(debugger)


_load_offsight()
