"""Evaluates C++ on core dumps, live processes and GPU dumps, and reads their arrays into numpy.

    with offsight.open("core") as stop:
        print(stop.explain())
        grid = numpy.asarray(stop.eval("grid"))

An answer is the compiler's value at that line, or the exception `Refused`, which says why there is none.
"""

from ._errors import Caveat, Error, NoKey, NoMember, Note, OutOfRange, Refused
from ._explanation import Explanation
from ._job import ByRank, Job, Process, StackGroup
from ._native import VERSION as _VERSION
from ._places import Frame, Lane, LaneGroup, Location, Place, Thread
from ._scans import Failure, Matches, Row, Table
from ._slices import Slice
from ._stop import Module, Stop
from ._types import Member, Type
from ._value import Value
from ._workspace import Options, Workspace, attach, open, open_executable, open_job

__version__ = _VERSION

__all__ = [
    "ByRank",
    "Caveat",
    "Error",
    "Explanation",
    "Failure",
    "Frame",
    "Job",
    "Lane",
    "LaneGroup",
    "Location",
    "Matches",
    "Member",
    "Module",
    "NoKey",
    "NoMember",
    "Note",
    "Options",
    "OutOfRange",
    "Place",
    "Process",
    "Refused",
    "Row",
    "Slice",
    "StackGroup",
    "Stop",
    "Table",
    "Thread",
    "Type",
    "Value",
    "Workspace",
    "attach",
    "open",
    "open_executable",
    "open_job",
]

# Tracebacks and `help` then give the names that users write.
for _name in __all__:
    globals()[_name].__module__ = __name__
