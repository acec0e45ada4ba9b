"""Tell how a table is laid out, and read it that way."""

from rltrials.importers.curve import Curve
from rltrials.importers.source import LogSource
from rltrials.importers.tables import long, wandb, wide
from rltrials.importers.tables.table import LogTable


def read_table(table: LogTable, source: LogSource) -> list[Curve]:
    if wandb.is_chart(table):
        return wandb.read_chart(table, source)
    if source.wide:
        return wide.read(table, source)
    curves = long.read(table, source)
    wandb.check_states(table)
    return curves
