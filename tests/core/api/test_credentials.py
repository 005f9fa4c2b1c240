"""Tells secrets from data, and finds the credentials within longer values."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_footbridge import is_credential_name, is_secret, replace_credentials

UUID = "3f2b8c1e-0a4d-4c6e-9b7a-1d2e3f4a5b6c"


@pytest.mark.parametrize(
    "name",
    [
        "DB_PASS",
        "dbPass",
        "dbpass",
        "MYSQL_PWD",
        "SNMP_COMMUNITY",
        "PGPASSWORD",
        "PGPASS",
        "PW",
        "rootPw",
        "passcode",
        "PIN",
        "SSHPASS",
        "PassWord",
        "DB_PW2",
        "DB_PSWD",
        "DB_PASSWORD_ROOT",
        "pass-phrase",
        "Kennwort",
    ],
)
@pytest.mark.parametrize("value", ["postgres", "ADMIN", "4711", "default", "/hunter"])
def test_a_password_is_one_under_any_usual_name(name, value):
    assert is_secret(name, value)
    assert is_credential_name(name, "possible")


@pytest.mark.parametrize(
    "pair",
    [
        "OPENAI_KEY=abc",
        "TOKEN_DB=hunter",
        "API_KEY=/hunter",
        "X-Team-Key=a1b2c3d4e5",
        "X-Project-Key=ABCD-EFGH-IJKL",
        "X-Project-Key=xKqPzMwLbT",
        "ORG_KEY=P@ssw0rd",
        "AUTH_ID=12345678901",
        "USE_TOKEN=correcthorse",
        "KEYCLOAK_ADMIN=ABCD1234EFGH",
        "SESSION_ID=abcdef",
        "REDISCLI_AUTH=hunter",
        "ODD=x9$Kq2z",
        "ODD=V1StGXR8_Z5jdHi6B-myT",
        f"ODD={UUID}",
        "PROJECT_KEY=phc_4f9a1c77e2b04d58aa",
        "SECRET_KEY=/xK9/aBc/Zq1/pPq7Rt",
    ],
)
def test_a_secret_is_known_by_its_name_or_its_looks(pair):
    assert is_secret(*pair.split("="))


@pytest.mark.parametrize(
    "pair",
    [
        "PROJECT_KEY=SHOP",
        "SONAR_PROJECT_KEY=com.acme:webShop-v2",
        "USE_AUTH=disabled",
        "TOKEN_ENDPOINT=https://login.example/oauth2/v2.0/token",
        "confluenceSpaceKey=ENG",
        f"AZURE_TENANT_ID={UUID}",
        f"AZURE_SUBSCRIPTION={UUID}",
        f"OAUTH_CLIENT_ID={UUID}",
        "AUTH_MODE=OAuth2",
        "authSource=admin",
        "KEYCLOAK_REALM=Acme",
        "CLAUDE_CODE_THEME=dark",
        "MAX_OUTPUT_TOKENS=100000",
        "GPIO_PIN=17",
        "PWD=/srv/app",
        "PROXY_BYPASS=localhost",
        "PASSWORD_FILE=/run/secrets/db",
        "SSH_KEY=~/.ssh/id_ed25519",
        "ORACLE_SID=ORCL",
        "DB_USER=app",
        "LLM=Qwen2.5-Coder-32B-Instruct",
    ],
)
def test_data_is_no_secret(pair):
    assert not is_secret(*pair.split("="))


@pytest.mark.parametrize(
    "command",
    [
        "srv|-p|§",
        "srv|-p§",
        "npx|-y|srv|-p|§",
        "docker|run|-p|8080:80|-u|node:node|-e|dbPass=§|image|-P|§",
        "curl|-u|app:§",
        "srv|--user=app:§",
        "srv|--pw|§|--port|80",
        "redis-cli|-a|§",
        "sh|-c|mysql -uroot -p'§' shop",
        "sh|-c|cd /srv; DB_PW=§ serve --port 80",
        "DB_LOGIN=app/§",
        "DB=app/§@db:1521/shop",
        "DB=Server=x;Uid=app;Pwd=§;Encrypt=yes",
        "DB=Data Source=x; User ID=app; Password=§",
        "DB=Driver={ODBC Driver 18};PWD={§};Server=x",
        "Password=§;Server=x",
        "DB=jdbc:sqlserver://db:1433;user=app;password=§;encrypt=true",
        "DB=jdbc:oracle:thin:app/§@db:1521/x",
        "DB=host=db user=app password=§ dbname=shop",
        "DB=host=db password = '§' dbname=shop",
        "DB=app:§@tcp(db:3306)/shop",
        "DB=mongodb://app:§@db/shop?authSource=admin",
        'CONFIG={"db": {"user": "app", "pass": "§"}, "projectKey": "SHOP"}',
        'ARGS=["--password", "§"]',
    ],
)
@pytest.mark.parametrize("guess", [True, False])
def test_the_password_alone_is_found(command, guess):
    words = command.replace("§", "Tr0ub4dor&3").split("|")
    assert replace_credentials(words, lambda *_: "§", guess=guess) == command.split("|")


@pytest.mark.parametrize(
    ("command", "secret"),
    [
        ("srv|-u|root|-p|§", "postgres"),
        ("srv|-u|root|-p§", "123456"),
        ("srv|-p§", "SECRET"),
        ("srv|--password=§", "a;b=c -d"),
        ("srv|--password|§", "$ECRET99"),
        ("srv|--header|Cookie: §", "a=b; c=d"),
        ("DB_LOGIN=scott/§", "tiger"),
        ("DB_LOGIN=scott/§", "p@ss/word"),
        ("DB=scott/§@ORCL", "tiger"),
        ("HTTP_PROXY=me:§@proxy:8080", "hunter"),
        ("DB=postgres://app:§@db/shop", "p@ss"),
        ("DB=postgres://app:§@db/shop", "pa/ss"),
        ("DB=redis://:§@cache:6379/0", "hunter"),
        ("DB=jdbc:postgresql://db/shop?user=app&password=§&ssl=true", "hunter"),
        ("DB=Server=x;Pwd=§;Uid=app", "two words"),
        ("URL=https://hooks.chat.example/services/T0123/B0456/§", "aBcdEfghijKlmnopqrstuvwx"),
        ("URL=https://flows.example/webhook/§", UUID),
    ],
)
def test_a_plainer_secret_is_found_by_its_place(command, secret):
    assert replace_credentials(command.replace("§", secret).split("|"), lambda *_: "§") == command.split("|")


@pytest.mark.parametrize(
    "command",
    [
        "npx|-y|-p|pkg2|-p|@scope/pkg@1.2|srv",
        "uvx|-p|3.12|srv|-p|8080",
        "docker|run|--rm|-p|127.0.0.1:8080:80|-u|1000:1000|acme/auth:1.2",
        "python|-u|server.py|-p|12345",
        "srv|-u|app|-p|5432|-port|80",
        "srv|-p|my-project|--auth|oauth|--project-key|SHOP|--no-auth|shop",
        f"srv|--tenant-id|{UUID}|https://docs.example/d/1BxiMVs0XRA5nFMdKvBdBZjgm/edit",
        "srv|postgresql://postgres@localhost/shop|http://localhost:3000/@acme/shop",
        'sh|-c|exec srv --token "$API_TOKEN"',
        "GITHUB_LOGIN=octocat",
        "REPO=acme/shop",
    ],
)
def test_data_in_a_command_stays(command):
    assert replace_credentials(command.split("|"), lambda *_: "§", guess=True) == command.split("|")


@pytest.mark.parametrize("unit", ["a=", "a:", "key=", "-p x "])
def test_a_password_is_found_after_a_long_repetition(unit):
    assert replace_credentials([unit * 2500 + " password=hunter"], lambda *_: "§")[0].endswith(" password=§")


@given(st.lists(st.lists(st.sampled_from([*"=:;/@'\" {}?&\\", "-p", "pwd", "x://", "a1"])).map("".join), max_size=4))
def test_nothing_but_a_credential_is_changed(words):
    assert replace_credentials(words, lambda _, secret: secret, guess=True) == words
