"""Decides where a secret is masked. A mask on ordinary text damages that text, and gives the secret away."""

import re
from typing import Literal

Reach = Literal["everywhere", "outside_blobs", "whole_word", "as_credential"]
"""Where a secret is masked. `Places.is_within` tells what each of these means for a text."""

MIN_LENGTH = 3
"""A shorter secret is not masked at all, since nearly every message holds it."""
MIN_LENGTH_IN_REPORTS = 4
"""From this length on, errors and the log show no secret unless it is a stock password or a name."""
LONG = 8
"""A text of this length does not occur by chance."""

_SWITCHES = ("true", "false", "null", "none", "yes", "off")
_STOCK_PASSWORDS = frozenset(
    re.findall(
        r"\S+",
        """
        admin administrator airflow apache cassandra changeit changeme clickhouse cockroach couchbase couchdb database
        default demo developer development docker elastic elasticsearch example gitea gitlab grafana guest homestead
        influxdb jenkins kafka keycloak kibana laravel local localhost localstack manager mariadb master memgraph
        metabase minio minioadmin mongo mongodb mssql mysql neo4j nextcloud odoo opensearch oracle pass passwd password
        pgadmin pgvector postgis postgres postgresql prisma production rabbit rabbitmq redis root secret sonarqube
        sqlserver supabase superset superuser sysadmin system temporal test testing timescale timescaledb tomcat ubuntu
        user username vagrant wordpress
        """,
    )
)
_NAME = r"[^\W\d][\w.-]*"
_SEPARATORS = r"[-_ ./\\:~@,]+"
_NUMBER = r"v?\d+"
_UNPRONOUNCEABLE = r"(?i)[b-df-hj-np-tv-xz]{6}"


def can_mask(secret: str) -> bool:
    """Tell whether a value can be masked at all. A switch such as `true` is part of most formats' syntax."""
    return len(secret) >= MIN_LENGTH and secret.lower() not in _SWITCHES


def can_be_name(secret: str) -> bool:
    return bool(re.fullmatch(_NAME, secret))


def reach_in_answers(secret: str, *, is_name: bool) -> Reach:
    """Return where a secret is masked in an answer. With `is_name`, it also names a user, database or server."""
    if is_name or _is_stock(secret):
        return "as_credential"
    if len(secret) >= LONG:
        return "everywhere"
    return "as_credential" if len(secret) < MIN_LENGTH_IN_REPORTS or _is_ordinary(secret) else "outside_blobs"


def reach_in_reports(secret: str, *, is_name: bool) -> Reach:
    """Return where a secret is masked in an error or the log, which nobody writes back."""
    reach = reach_in_answers(secret, is_name=is_name)
    is_common = is_name or _is_stock(secret) or len(secret) < MIN_LENGTH_IN_REPORTS
    return "whole_word" if reach == "as_credential" and not is_common else reach


def _is_stock(secret: str) -> bool:
    return secret.lower() in _STOCK_PASSWORDS and _has_usual_case(secret)


def _is_ordinary(secret: str) -> bool:
    """Tell whether a text consists of plain words and numbers, as `tiger`, `8080`, `/data` and `eu-west` do."""
    parts = filter(None, re.split(_SEPARATORS, secret))
    return all(re.fullmatch(_NUMBER, part) or _is_word(part) for part in parts)


def _is_word(text: str) -> bool:
    return text.isalpha() and _has_usual_case(text) and not re.search(_UNPRONOUNCEABLE, text)


def _has_usual_case(text: str) -> bool:
    return text in (text.lower(), text.upper(), text.capitalize())
