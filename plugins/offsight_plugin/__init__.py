"""offsight inside gdb and lldb. `offsight plugin` joins these modules and `loader.py` into one script."""
