"""Users' text files and arrays, to a Dataset."""

from qsmith.logs.load import Source, load_dataset
from qsmith.logs.log import Log
from qsmith.logs.mapping import ColumnMapping, parse_mapping
from qsmith.logs.text import read_log

__all__ = ["ColumnMapping", "Log", "Source", "load_dataset", "parse_mapping", "read_log"]
