"""What each command does, for `help`."""

OPRINT = """Print the value of a C++ expression, as offsight evaluates it.
Usage: oprint[/FORMAT] EXPRESSION

Nothing runs in the program, so this works on a core, and for templates that
were never instantiated. The value enters the history."""

OSUGGEST = """Show the C++ to add to the program, so that the debugger alone can evaluate an expression.
Usage: osuggest EXPRESSION"""

OBREAK = """Set a breakpoint with any condition that offsight can evaluate.
Usage: obreak LOCATION [if CONDITION]

It stops in kernels, and not in their stubs or host copies. Where the
condition has no value, it stops and says why."""

# The commands that show what the command line's do, by their names there.
REPORTS = {
    "explain": """Say what happened: the cause of a crash with its statement's values, or who waits for whom.
Usage: oexplain""",
    "where": """Find the threads or indices at which a condition holds.
Usage: owhere [--for 'i in 0..n']... [--limit N] [--frame F] CONDITION""",
    "table": """Show a value across threads, indices or an array's elements.
Usage: otable [--for 'i in 0..n']... [--stats] [--npy F] [--png F] [--limit N] EXPRESSION""",
    "whois": """Say what is at an address, or list OpenMP's mappings.
Usage: owhois EXPRESSION | --mappings""",
    "threads": """List the threads, grouped by stack, and say who waits at which barrier.
Usage: othreads""",
}

OSETTINGS = """Set offsight's options, or show them.
Usage: osettings [--models F] [--debug-dir DIR] [--source-dir DIR] [--sysroot DIR]
                 [--trust-files] [--cxx PATH] [--cxxflags FLAGS]
                 [--no-models] [--no-calls] [--no-compile] [--defaults]

The options replace all earlier ones."""
