"""How a service says that long work is under way."""


class Progress:
    """Shows nothing. An interface that can do better passes a subclass."""

    def start(self, task: str, total: int) -> None:
        """`total` is in the units that `advance` counts."""

    def advance(self, amount: int) -> None:
        pass


SILENT = Progress()
