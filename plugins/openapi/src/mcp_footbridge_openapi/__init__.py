from mcp_footbridge import Plugin


class OpenApi(Plugin):
    pass
