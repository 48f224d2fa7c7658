"""`leaderboard.toml`: the words and links of a leaderboard folder that its records do not hold."""

from pathlib import Path

from pydantic import Field

from reidbench.report.descriptions import Address, Descriptions, read_checked

FILE_NAME = "leaderboard.toml"


class Settings(Descriptions):
    title: str = "reidbench leaderboards"
    links: dict[str, Address] = Field(default_factory=dict)  # by their text
    folders: dict[str, str] = Field(default_factory=dict)  # what each sub-folder of records studies
    standings: str = ""  # a standings file to keep up to date, from the folder

    @staticmethod
    def of_folder(folder: Path) -> "Settings":
        path = folder / FILE_NAME
        return read_checked(path, Settings, "leaderboard") if path.exists() else Settings()
