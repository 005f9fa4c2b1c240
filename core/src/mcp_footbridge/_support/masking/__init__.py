"""Masks secrets, in the spellings in which servers commonly echo them."""

from .kinds import LONG
from .masker import Masker, Secrets
from .spellings import MASK

__all__ = ["LONG", "MASK", "Masker", "Secrets"]
