"""Owns what every part needs: masking secrets, and keeping track of background tasks."""

import logging

log = logging.getLogger("mcp_footbridge")
