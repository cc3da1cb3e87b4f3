"""The tables of runs.

Times in projections are microseconds since 1970. The large tables have no foreign key constraints,
which would cost a lookup for each row: only code that holds the run's lock writes to them.
"""

from runs.models.caches import DerivedFold, DerivedStep, RunCost, RunUsage, SavedBill, StateIndex, ToolTimes, UsageSums
from runs.models.log import (
    CHANGING_RUN_COLUMNS,
    PROJECT_LOG,
    RUN_COLUMNS,
    HiddenRows,
    ImportedFile,
    Run,
    StoredRecord,
    Tombstone,
    Trace,
    WaitingLog,
)
from runs.models.projections import (
    Entry,
    Facet,
    Failure,
    Finding,
    MarkedRange,
    MissingSpan,
    Refold,
    SavedFoldState,
    SearchBlock,
    Snapshot,
)
from runs.models.settings import CustomPrice, ProjectSettings, ReducersVersion

__all__ = [
    "CHANGING_RUN_COLUMNS",
    "PROJECT_LOG",
    "RUN_COLUMNS",
    "CustomPrice",
    "DerivedFold",
    "DerivedStep",
    "Entry",
    "Facet",
    "Failure",
    "Finding",
    "HiddenRows",
    "ImportedFile",
    "MarkedRange",
    "MissingSpan",
    "ProjectSettings",
    "ReducersVersion",
    "Refold",
    "Run",
    "RunCost",
    "RunUsage",
    "SavedBill",
    "SavedFoldState",
    "SearchBlock",
    "Snapshot",
    "StateIndex",
    "StoredRecord",
    "Tombstone",
    "ToolTimes",
    "Trace",
    "UsageSums",
    "WaitingLog",
]
