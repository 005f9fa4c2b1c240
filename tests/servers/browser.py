"""Stands in for a browser whose user agrees at once: it follows the redirects."""

import sys
import urllib.request

urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1]).close()
