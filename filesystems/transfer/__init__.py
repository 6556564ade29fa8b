"""The transfer engine: parallel downloads into the caller's memory, and uploads from it."""

from filesystems._base.gaps import limit_gaps
from filesystems._base.guesses import optimistically
from filesystems.transfer.download import Download
from filesystems.transfer.progress import Advance, Meter, Progress
from filesystems.transfer.upload import Upload

__all__ = ["Advance", "Download", "Meter", "Progress", "Upload", "limit_gaps", "optimistically"]
