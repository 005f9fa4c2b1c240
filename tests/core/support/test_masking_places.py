"""A secret that reads like ordinary text is masked only where it stands as a credential."""

import base64
import html
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge._support.masking import MASK, Secrets

# In these texts, § stands where the word is a credential, and ¤ where it is ordinary text.
TEXTS = [
    "postgresql://¤:§@localhost/¤",
    "redis://:§@cache:6379",
    "postgresql://¤@localhost/shop",
    "root:§@tcp(db:3306)/shop",
    "https://example.test/login?user=¤&password=§&next=¤",
    "https://example.test/a?key=§",
    "Authorization: Bearer §",
    "Authorization: Token §\nAccept: ¤",
    "X-Api-Key: §",
    "Cookie: theme=¤; token=§",
    "POSTGRES_USER=¤\nPOSTGRES_PASSWORD=§\nPOSTGRES_DB=¤\n",
    "export PGPASSWORD='§'; psql -U ¤",
    "image: ¤:16\nenvironment:\n  POSTGRES_PASSWORD: §\r\n  AUTH_USER: ¤\n",
    "- name: DB_PASSWORD\n  value: §\n- name: DB_USER\n  value: ¤",
    "password: |\n  §\nuser: ¤",
    "password:\n¤: true",
    '{"user": "¤", "password": "§", "role": "¤"}',
    '{\n  "dbPass":\n    "§"\n}',
    '{"name": "DB_PASSWORD", "value": "§"}',
    '{"password": "", "¤": true, "auth": {"¤": 1}, "key": "¤", "sort_key": "¤"}',
    '["id", "password", "¤"]',
    '["run", "--password", "§", "--user", "¤"]',
    "<user>¤</user><password>§</password>",
    '<property name="db.password" value="§"/>',
    "spring.datasource.password = §",
    "Server=¤;User Id=¤;Pwd=§;Database=¤",
    "host=¤ password=§ dbname=¤",
    "tool --password § --name ¤",
    "tool --api-key=§",
    "mysql -u ¤ -p§ ¤",
    "mkdir -p ¤ && grep -w ¤",
    "curl -u ¤:§ https://example.test",
    "define('DB_PASSWORD', '§');",
    'os.getenv("DB_PASSWORD", "§")',
    'os.environ["DB_PASSWORD"] = "§"',
    "${DB_PASSWORD:-§}",
    "'password' => '§',",
    'password := "§"',
    'password: str = "§"',
    'source.setPassword("§");',
    'auth=("¤", "§")',
    "ENV POSTGRES_PASSWORD §\nFROM ¤",
    "requirepass §",
    "CREATE USER ¤ WITH PASSWORD '§';",
    "CREATE USER ¤ IDENTIFIED BY '§';",
    "SELECT 1 FROM t ORDER BY ¤",
    "machine example.test login ¤ password §",
    "db:5432:¤:¤:§",
    "**Password:** `§`",
    "The password is §.",
    "| password | § |",
    "| user | password | role |\n|---|---|---|\n| ¤ | § | ¤ |\n",
    'user,note,password\n¤,"a, b",§\r\n¤,¤,other\n',
    'password authentication failed for user "¤"',
    "Ask the ¤ for a password. ¤ is the role, and the token ¤ chose has expired.",
    "POSTGRES_PASSWORD: ${PW_VALUE:-§}\nspring.datasource.password=${X:§}\nuser: ${X:-¤}",
    "- value: §\n  name: DB_PASSWORD\n- value: ¤\n- name: DB_PASSWORD",
    '{"Name": "/app/db/password", "Type": "SecureString", "Value": "§"}',
    '{"ParameterKey": "DBPassword", "ParameterValue": "§"}',
    'variable "db_password" {\n  type = string\n  default = "§"\n}',
    "CREATE LOGIN ¤ WITH PASSWORD = N'§'; SET PASSWORD FOR 'app'@'%' = '§';",
    '<password encrypted="false">§</password><password><![CDATA[§]]></password>',
    "<name>jdbc.password</name>\n<value>§</value>\n<name>user</name><value>¤</value>",
    "Server=¤;PWD={§};",
    "sqlplus ¤/§@db",
    "echo '¤:§' | chpasswd",
    "password: process.env.X || '§', user: process.env.Y ?? '¤'",
    "define( 'DB_PASSWORD', '§' );",
    'password: Optional[str] = "§"\nif password == "§": pass',
    "args:\n  - --password\n  - §\n  - ¤",
    "DB_PASSWORD_READONLY=§\nPASSWORD_USER=¤\npassword_file: ¤",
    "Send the token to ¤. The bug was identified by ¤. mailto:¤@example.test",
    "docker login x && mkdir -p ¤ && docker run -u ¤:¤ x",
    "def f(password, ¤):",
    "name,value\nDB_PASSWORD,§\nDB_USER,¤",
    '[["DB_USER", "¤"], ["DB_PASSWORD", "§"]]',
    "password=¤_two, password=x¤, ¤__query, /var/lib/¤/data, ¤@example.test",
]
ESCAPES = {"none": str, "json": json.dumps, "json twice": lambda text: json.dumps(json.dumps(text))}
ESCAPES |= {"url": lambda text: quote(text, safe=""), "html": html.escape}


def secrets_with(*values, **options):
    secrets = Secrets()
    for value in values:
        assert secrets.add(value, **options)
    return secrets


def filled(text, word, credential=None):
    return text.replace("¤", word).replace("§", credential or word)


@pytest.mark.parametrize("text", TEXTS)
def test_a_stock_password_a_plain_word_and_a_name_are_masked_only_as_credentials(text):
    for word, is_name in [("postgres", False), ("admin", False), ("tiger", False), ("shop_prod", True)]:
        assert secrets_with(word, is_name=is_name).answers.text(filled(text, word)) == filled(text, word, MASK)


@pytest.mark.parametrize("escape", ESCAPES)
def test_escapes_change_nothing(escape):
    masker = secrets_with("admin").answers
    for text in (text for text in TEXTS if not text.startswith(("| user", "user,"))):
        expected = ESCAPES[escape](filled(text, "admin", "PLACE")).replace("PLACE", MASK)
        assert masker.text(ESCAPES[escape](filled(text, "admin"))) == expected


@pytest.mark.parametrize("escape", ["none", "json"])
@pytest.mark.parametrize(
    "text",
    [
        'Users, as exported\r\n"user","password"\r\n"¤","§"\r\n¤,§',
        "USER   PASSWORD   ROLE\n¤    §   ¤",
        " user | password \n------+-----\n ¤  | §",
        "INSERT INTO users (name, password, role) VALUES ('¤', '§', '¤'),\n('a, b', '§', now());",
        '{"columns": ["user", "password"], "rows": [["¤", "§"], ["¤", "§"]]}',
    ],
)
def test_a_column_of_credentials_is_masked(text, escape):
    masked = secrets_with("admin").answers.text(ESCAPES[escape](filled(text, "admin")))
    assert masked == ESCAPES[escape](filled(text, "admin", MASK))


@pytest.mark.parametrize("text", ['{"columns": ["user", "pw"], "rows": [["¤", "§"]]}', '[["user", "pw"], ["¤", "§"]]'])
def test_the_columns_of_a_json_value_count(text):
    masked = secrets_with("admin").answers.value(json.loads(filled(text, "admin")))
    assert masked == json.loads(filled(text, "admin", MASK))


def test_json_in_a_text_stays_valid_if_the_secret_is_a_number():
    value = {"pin": 4711, "id": 4711, "all": [1, 48151623, -48151623.5], "inner": json.dumps({"pin": 4711})}
    masked = json.loads(secrets_with("4711", "48151623").answers.text(json.dumps(value, indent=1)))
    assert masked == {"pin": MASK, "id": 4711, "all": [1, MASK, f"-{MASK}.5"], "inner": json.dumps({"pin": MASK})}


def test_the_keys_of_a_json_value_count():
    value = {"role": "¤", "password": "§", "env": [{"name": "API_TOKEN", "value": "§"}, {"name": "¤", "value": "¤"}]}
    value |= {"argv": ["--user", "¤", "--password", "§", "-p", "§"], "headers": {"Authorization": ["Bearer §"]}}
    value |= {"pairs": [["DB_USER", "¤"], ["DB_PASSWORD", "§"]]}
    value |= {"schema": {"password": {"title": "¤", "default": "§"}}, **{f"user{n}": "¤" for n in range(300)}}
    text = json.dumps(value, ensure_ascii=False)
    masked = secrets_with("admin").answers.value(json.loads(filled(text, "admin")))
    assert masked == json.loads(filled(text, "admin", MASK))


@pytest.mark.parametrize("shift", ["", " ", "  "])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
def test_within_base64_the_decoded_text_decides(shift, encode):
    text = shift + "image: postgres:16\n" * 9 + "POSTGRES_PASSWORD: postgres\nuser: postgres\n"
    masked = base64.b64decode(secrets_with("postgres").answers.text(encode(text.encode()).decode())).decode()
    assert masked.count("postgres") == 10
    assert MASK in masked.splitlines()[9]


def test_the_name_of_a_whole_blob_counts():
    masker, blob = secrets_with("admin").answers, base64.b64encode(b"admin").decode()
    assert masker.text(f"user: {blob}\nrole: {blob}") == f"user: {blob}\nrole: {blob}"
    assert blob not in masker.text(f"password: {blob}\nuser: x")
    header = masker.text("Authorization: Basic " + base64.b64encode(b"ada:admin").decode())
    assert MASK.encode() in base64.b64decode(header.split()[-1])


@pytest.mark.parametrize("secret", ["x9$Kq2z", "hunter2", "a7#Q", "xKqZpw", "xkqzpw", "Zq7x2", "p@ssw0rd", "sunshine"])
def test_a_secret_that_is_no_ordinary_text_is_masked_everywhere(secret):
    masker = secrets_with(secret).answers
    assert masker.text(f"login failed with {secret}, -p{secret}x") == f"login failed with {MASK}, -p{MASK}x"
    for shift in ("", "a", "ab"):
        masked = masker.text(base64.b64encode(f"{shift} with {secret} there".encode()).decode())
        assert MASK.encode() in base64.b64decode(masked)


def test_a_short_secret_does_not_damage_a_hash_or_a_blob_that_holds_it_by_chance():
    texts = ["9f86d081884c7d659a2fab12a0c55ad015a3bf4f", "iVBORw0KGgo+AAAN/ab12+SUhEUg" * 3]
    assert secrets_with("ab12").answers.value(texts) == texts


def test_a_key_stays_masked_although_it_is_also_the_users_name():
    assert secrets_with("a8f3k2j4h5g6d7s8x", is_name=True).answers.text("a8f3k2j4h5g6d7s8x") == MASK


def test_reports_show_a_stock_password_as_text_but_no_other_word():
    reports = secrets_with("postgres", "tiger").reports
    assert reports.text("postgres failed with tiger, tigers") == f"postgres failed with {MASK}, tigers"


PIECES = ["admin", "postgres", "tiger", "8080", "user", "role", "image", "name", "é", "密", "x9", "Kq2z"]
PIECES += [" ", "\n", "\r\n", ": ", "=", '"', "'", ", ", "|", "\\", "\\n", "%20", "&amp;", "/", ".", "{", "}", "\ud800"]
plain_text = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


@given(st.recursive(plain_text | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(plain_text, inner)))
def test_text_with_no_secret_in_it_is_never_changed(value):
    assert (
        secrets_with("admin", "postgres", "tiger", "8080", "x9$Kq2z", "sk-4f9a1c77e2b0").answers.value(value) == value
    )


@given(st.text() | st.binary(max_size=300).map(lambda data: base64.encodebytes(data).decode()))
def test_random_text_is_never_changed(text):
    assert secrets_with("admin", "root", "4711", "a7#Q", "x9$Kq2z").answers.text(text) == text
