"""Owns what every part needs: masking secrets, and work in the background."""

import logging

log = logging.getLogger("mcp_footbridge")
