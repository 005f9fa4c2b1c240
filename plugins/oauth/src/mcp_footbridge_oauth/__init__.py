from mcp_footbridge import Plugin


class OAuth(Plugin):
    pass
