"""A request for the next steps of every series."""

from bayesc.data import Dataset


class Ahead(Dataset):
    """It stands where the rows to predict at would. They are made once the fit has settled the steps."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count
