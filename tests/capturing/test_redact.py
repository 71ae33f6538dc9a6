"""Fake keys are assembled at run time, so that no secret scanner objects to this file."""

import json
import random
import string
import time

import false_alarms
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from backstory.model.errors import BadSettings
from backstory.model.events import REDACTED
from backstory.model.redaction.redact import Redactor

ALNUM = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
redact = Redactor().text


def fake(length, alphabet=ALNUM, seed=0):
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def fence(word, label="RSA PRIVATE KEY"):
    return f"-----{word} {label}-----"


RANDOM = fake(32)
AWS_ID = "AK" + "IA" + fake(16, string.ascii_uppercase + "234567")
GITHUB = "gh" + "p_" + fake(36)
BODY = [fake(64, ALNUM + "+/", seed) for seed in range(3)] + [fake(10) + "=="]
UUID = "3f2b8c1e-9d4a-4e7b-8a6c-1b2d3e4f5a6b"

KEYS = [
    ("anthropic_key", "sk-" + "ant-api03-" + fake(95)),
    ("openai_key", "sk-" + "proj-" + fake(64)),
    ("api_key", "sk-" + fake(48)),
    ("github_token", GITHUB),
    ("github_token", "gh" + "p_" + "a" * 36),
    ("github_token", "github" + "_pat_" + fake(22) + "_" + fake(59)),
    ("gitlab_token", "gl" + "pat-" + fake(20)),
    ("aws_key", AWS_ID),
    ("google_key", "AI" + "za" + fake(35)),
    ("google_key", "ya" + "29." + fake(90)),
    ("slack_token", "xo" + "xb-" + fake(12, string.digits) + "-" + fake(24)),
    ("stripe_key", "sk_" + "live_" + fake(24)),
    ("stripe_key", "sk_" + "live_" + "a" * 24),
    ("npm_token", "np" + "m_" + fake(36)),
    ("pypi_token", "py" + "pi-AgEIcHlwaS5vcmc" + fake(60)),
    ("huggingface_token", "h" + "f_" + fake(34, string.ascii_letters)),
    ("mubit_key", "mb" + "t_acme_" + fake(8) + "_" + fake(24)),
    ("sendgrid_key", "S" + "G." + fake(22) + "." + fake(43)),
    ("api_key", "gs" + "k_" + fake(52)),
    ("api_key", "da" + "pi" + fake(32, HEX)),
    ("api_key", "123456789:" + "AA" + fake(33)),
    ("jwt", f"eyJ{fake(33)}.eyJ{fake(60)}.{fake(43)}"),
]


@pytest.mark.parametrize(("kind", "key"), KEYS, ids=[kind for kind, _ in KEYS])
@pytest.mark.parametrize(
    "template", ["{}", "é use {} now", '"a\\n{}\\n"', "TOKEN={}", "\x1b[32m{}\x1b[0m", "+{}\r\n"]
)
def test_known_shapes_go_wherever_they_are(kind, key, template):
    assert redact(template.format(key)) == template.format(f"[REDACTED:{kind}]")


# The part between ⟦ and ⟧ must go, and nothing else.
SECRETS = r"""
password: ⟦hunter2⟧
  password: ⟦letmein⟧  # staging
+  password: ⟦letmein⟧
    12→  db_password: ⟦letmein⟧
      POSTGRES_PASSWORD: ⟦postgres⟧
DB_PASSWORD=⟦letmein⟧
DB_PASSWORD=⟦password123⟧
DB_PASSWORD=⟦12345678⟧
DB_PASSWORD=⟦p@ss(w0rd!⟧
DB_PASSWORD=⟦Summer.2024⟧
DB_PASSWORD=⟦pässwörd⟧
DB_PASSWORD="⟦$ecr3t!pw⟧"
DB_PASSWORD='⟦(k3#Lm9!xQ⟧'
DB_PASSWORD=${DB_PASSWORD:-⟦letmein⟧}
export DB_PASS='⟦correct horse battery staple⟧'
PGPASSWORD=⟦letmein⟧ psql -h db
      - MYSQL_ROOT_PASSWORD=⟦root123⟧
JWT_SECRET=⟦supersecretvalue⟧
SECRET_KEY = '⟦django-insecure-a8#k(2)x!q9@z^m$4⟧'
SECRET_KEY_BASE=⟦RANDOM⟧
API_KEY_2=⟦RANDOM⟧
MAPS_KEY=⟦RANDOM⟧
DEPLOY_TOKEN=⟦letmein⟧
HEROKU_API_KEY=⟦UUID⟧
aws_secret_access_key = ⟦RANDOM/+RANDOM⟧
AWS_SECRET_ACCESS_KEY=⟦/RANDOM/x⟧
spring.datasource.password=⟦letmein⟧
password = ⟦letmein⟧
password = "⟦hunter2⟧"
password: str = "⟦hunter2⟧"
var password string = "⟦hunter2⟧"
password := "⟦hunter2⟧"
'password' => '⟦hunter2⟧',
const apiKey: string = '⟦RANDOM⟧';
connect(user="bob", password="⟦it's \"mine\"⟧", port=1)
os.environ["API_TOKEN"] = "⟦RANDOM⟧"
os.getenv("DB_PASSWORD", "⟦hunter2⟧")
{"password": "⟦hunter2⟧", "user": "bob"}
{"password":"⟦hunter2⟧","accessToken":"⟦RANDOM⟧"}
{"cmd": "{\"password\": \"⟦hunter2⟧\", \"user\": \"bob\"}"}
{\\\"client_secret\\\":\\\"⟦hunter2⟧\\\"}
"A=1\nDB_PASSWORD=⟦letmein⟧\nB=2"
"a: 1\npassword: ⟦letmein⟧\nb: 2"
{"password": "⟦RANDOM⟧
{"auths": {"r.io": {"auth": "⟦RANDOM==⟧"}}}
{"name": "DB_PASSWORD", "value": "⟦letmein⟧"}
- name: DB_PASSWORD↵  value: ⟦letmein⟧
password: |↵  ⟦hunter2⟧
    client-key-data: ⟦RANDOM⟧
<password>⟦letmein⟧</password>
<add key="ApiKey" value="⟦RANDOM⟧"/>
<db user="bob" password="⟦letmein⟧"/>
**Password:** ⟦hunter2⟧
the password is ⟦hunter2⟧.
my API key: ⟦RANDOM⟧
//packages.example.com/:_authToken=⟦UUID⟧
ENV DB_PASSWORD ⟦hunter2⟧
Authorization: Bearer ⟦RANDOM⟧
curl -H "Authorization: Basic ⟦Ym9iOmh1bnRlcjI=⟧" https://h/
{"Authorization": "token ⟦RANDOM⟧"}
curl -H 'X-Api-Key: ⟦RANDOM⟧' https://h/
Cookie: theme=dark; sessionid=⟦RANDOM⟧; csrf=⟦RANDOM⟧
Set-Cookie: sid=⟦RANDOM⟧; Path=/; Domain=app1.example.com; HttpOnly
curl -s -u bob:⟦letmein⟧ https://h/
curl https://h/ \↵  --user 'bob:⟦letmein⟧'
tool --password ⟦letmein⟧ --verbose
tool --db-password=⟦letmein⟧ --verbose
tool --api-key "⟦RANDOM⟧"
mysql -u root -p⟦letmein⟧ app
sshpass -p ⟦letmein⟧ ssh h
machine h.example login bob password ⟦letmein⟧
CREATE USER bob WITH PASSWORD '⟦let me1⟧';
postgres://app:⟦letmein⟧@db.example.com/app
postgres://root:⟦root⟧@db/app
redis://:⟦p@ss1⟧@cache:6379
https://⟦RANDOM⟧@git.example/r.git
app:⟦letmein⟧@tcp(db:3306)/app
Server=db;User Id=sa;Password=⟦letmein⟧;Encrypt=true
Server=db;Uid=sa;Pwd=⟦letmein⟧;
host=db password=⟦letmein⟧ dbname=app
AccountName=a;AccountKey=⟦RANDOM==⟧;EndpointSuffix=core.windows.net
https://h/cb?access_token=⟦RANDOM⟧&state=1
https://h/f?sv=2024&sig=⟦RANDOM%3D⟧&sp=r
password=⟦hunter2⟧&user=bob
const apiKey =↵  "⟦Zq81xkPw28a⟧";↵"next1line";
+const apiKey =↵+  "⟦Zq81xkPw28a⟧";
 const apiKey =↵-  "⟦Zq81xkPw28a⟧";↵+  "⟦Zq81xkPw28b⟧";
 const apiKey =↵-  process.env.KEY;↵+  "⟦Zq81xkPw28b⟧";
     9→const apiKey: string =↵    10→  '⟦Zq81xkPw28a⟧';
src/a.ts:9:const apiKey =↵src/a.ts-10-  `⟦Zq81xkPw28a⟧`;
"const apiKey =\r\n\t\"⟦Zq81xkPw28a⟧\";"
  clientSecret:↵    "⟦letmein⟧",↵  "other1": 1
  "password":↵    "⟦letmein⟧"
password:↵  ⟦Zq81xkPw28a⟧↵user: bob
API_KEY = (↵    "⟦Zq81xkPw28a⟧"↵    "⟦Zq81xkPw28b⟧"↵)
API_KEY = \↵    "⟦Zq81xkPw28a⟧"
  Authorization:↵    "Basic ⟦Ym9iOmh1bnRlcjI=⟧",
env: [{"name":"API_KEY","value":"⟦Zq81xkPw28a⟧"},{"name":"REGION","value":"eu-west-1"}]
{↵    "name": "API_KEY",↵    "value": "⟦Zq81xkPw28a⟧"↵}
+  "name": "API_KEY",↵+  "value": "⟦Zq81xkPw28a⟧"
  7→  "name" : "API_KEY",↵  8→  "value" : "⟦Zq81xkPw28a⟧"
"{\n  \"name\": \"API_KEY\",\n  \"value\": \"⟦Zq81xkPw28a⟧\"}"
[{"value":"eu-west-1","name":"REGION"},{"value":"⟦Zq81xkPw28a⟧","name":"API_KEY"}]
{"Name": "/prod/DB_PASSWORD", "Type": "SecureString", "Value": "⟦letmein⟧"}
ParameterKey=DbPassword,ParameterValue=⟦letmein⟧
{"name":"Authorization","value":"Basic ⟦Ym9iOmh1bnRlcjI=⟧"}
name  = "API_KEY"↵value = "⟦Zq81xkPw28a⟧"
req.Header.Set("X-Api-Key", "⟦Zq81xkPw28a⟧")
req.Header.Set(\"X-Api-Key\", \"⟦letmein⟧\")
req.Header.Add("Cookie", "sid=⟦Zq81xkPw28a⟧")
setenv("TOKEN", "⟦letmein⟧", 1)
+define(↵+  'DB_PASSWORD',↵+  '⟦letmein⟧'↵+);
config.get("password", b"⟦Zq81xkPw28a⟧")
headers = [("X-Auth-Token", "⟦Zq81xkPw28a⟧")]
postgres://u:⟦Zq81/xkPw14a⟧@h/db
postgres://u:⟦81/xk//Pw@14a⟧@h/db?by=a@b
amqp://u:⟦/Zq81xkPw14a⟧@h
https://u:⟦Zq81/xkPw14a⟧@h/@scope
http://h:80/?db=postgres://u:⟦Zq81/xkPw14a⟧@h/db
postgres://user:⟦pw⟧@h
get(url, auth=("admin","⟦letmein⟧"))
auth = (↵    user,↵    '⟦letmein⟧',↵)
auth=HTTPBasicAuth("admin", "⟦letmein⟧")
req.SetBasicAuth("admin", "⟦letmein⟧")
smtp.login("bob@h.example", "⟦hunter2⟧")
gh secret set TOKEN --body ⟦letmein⟧
gh secret set DEPLOY -R acme/app -b"⟦Zq81xkPw28a⟧"
gh secret set DEPLOY \↵  --body='⟦Zq81xkPw28a⟧' --env prod
az keyvault secret set --name db --value ⟦letmein⟧
aws secretsmanager create-secret --name db --secret-string ⟦letmein⟧
echo ⟦letmein⟧ | gh secret set TOKEN
echo -n '⟦Zq81xkPw28a⟧' | docker login -u bob --password-stdin r.io
printf '%s' "⟦letmein⟧" | npx wrangler secret put DB
echo "⟦letmein⟧" | sudo -S apt update
echo ⟦Zq81xkPw28a⟧ | gh auth login --with-token
secret: |↵  ⟦Zq81xkPw28a⟧↵  ⟦Zq81xkPw28b⟧↵  ⟦xkPw==⟧↵user: bob
+  private_key: >-↵+    ⟦Zq81xkPw28a⟧↵+    ⟦ZqxkPwab⟧↵+  user: bob
"""


@pytest.mark.parametrize("case", SECRETS.strip().split("\n"))
def test_secret_goes_and_its_surroundings_stay(case):
    case = case.replace("RANDOM", RANDOM).replace("UUID", UUID).replace("↵", "\n")
    text = case.replace("⟦", "").replace("⟧", "")
    redacted = redact(text)
    removed = [hit for _, hit, _ in false_alarms.changes(text, redacted)]
    assert removed == [part.split("⟧")[0] for part in case.split("⟦")[1:]], redacted
    assert redact(redacted) is redacted


HARMLESS = r"""
echo "$TOKEN" | docker login --password-stdin r.io
echo hello | sudo tee /etc/motd
echo done; cat key.txt | gh secret set TOKEN
commit 9fceb02d0ae598e95dc970b74767f19372d61af8
session_id=UUID
{"session_id": "UUID", "tool_use_id": "toolu_01RANDOM", "call_id": "call_RANDOM"}
"integrity": "sha512-RANDOMRANDOM=="
cache_key = "RANDOM"
"nextPageToken": "RANDOM"
PUBLIC_KEY=RANDOM
API_KEY=<your-key>
API_KEY=your_api_key_here
API_KEY=${API_KEY}
API_KEY="$OPENAI_API_KEY"
API_KEY=$(cat key.txt)
API_KEY=${API_KEY:-}
API_KEY=sk-xxxxxxxxxxxxxxxxxxxxxxxx
API_KEY=sk-...
API_KEY=
API_KEY=↵NEXT=1
PASSWORD=xxx
PASSWORD=changeme
password: "********"
password: "{{ vault_password }}"
token: ${{ secrets.GITHUB_TOKEN }}
id-token: write
secrets: inherit
credentials: "include"
PWD=/home/bob/app1
PASSWORD_FILE=/run/secrets/db
GOOGLE_APPLICATION_CREDENTIALS=/home/bob/service-account-file-for-2024.json
token = get_token()
token = self.token
token = tokens[0]
token = "IDENT"
Token: "#f8f8f2",
token = 1*tchar
eos_token = "<|im_end|>"
password: str
password: SecretStr
password: Optional[str] = None
password: string;
password: z.string().min(8),
password: newPassword,
password: hashed,
password = args.password2
password = password1
password = await ask()
self.password = value
if password == "x" or token != other:
connect(user=user, password=pw)
connect(password=db_password)
max_tokens=4096
MAX_TOKEN=4096
api_key = os.environ["API_KEY"]
API_KEY=process.env.API_KEY
apiKey: config.s3.key,
secret: [u8; 32],
API_KEY_HEADER = "X-Api-Key"
ACCESS_TOKEN = "access_token"
getpass("Password: ") + other("x")
print("token: " + token + "!")
{"password": "Enter your password"}
{"password": "Password"}
["password", "sha256"]
['AES_KEY', 'PKCS7_ISSUER_AND_SERIAL']
['ASAuthorization', 'ASAuthorizationAppleIDButton']
--- PASS: TestSha256 (0.00s)
arn:aws:secretsmanager:*:*:secret:rds-db-1/*
private_key: ed25519.Ed25519PrivateKey,
DB_PASSWORD=${DB_PASSWORD:?missing1}
Enter the password: it is on the card.
The token is sha256-hashed before storage.
password: The user's password.
Use a Bearer token for authorization: see below.
Authorization: Bearer $TOKEN
Authorization: Bearer <token>
"Authorization": f"Bearer {token}"
  --password PASSWORD   the password
Pass --token followed by a value.
docker login --password-stdin
docker run -u 1000:1000 image
mysql -u root -p app
https://example.com:8080/a@b
git@github.com:acme/app.git
ssh://git@host/repo
postgres://user:password@localhost/db
postgres://user:${PASSWORD}@localhost/db
postgres://user:<password>@localhost/db
task-queue-for-the-background-worker-pool
sk-learn-is-a-library-for-machine-learning
const apiKey =↵  process.env.API_KEY;
const apiKey =↵  await load("vault1");
API_KEY=↵S3_REGION=
password:↵  "type1": "string"
password:↵  minLength: 12
if not password:↵    "nothing2do"
class Token:↵    'Base64-encoded.'
{"name":"API_KEY","valueFrom":"prod/key1"}
[{"name":"API_KEY"},{"value":"eu-west-1"}]
req.Header.Set("X-Api-Key", key2)
add_argument("--password", "--pw2")
fields("password", "email")
  "MLKEM768X25519PrivateKey",↵  "MLKEM768X25519PublicKey",
SigV4Auth(credentials, "codecommit", region)
auth=(user, password2)
auth=("user", "password")
gh secret set TOKEN --body "$TOKEN"
gh secret set TOKEN < file && gh pr create --body text1
http://localhost:4873/@scope/pkg1
http://h:${PORT}/pkg1@2
http://[::1]:80/pkg1@2
file://C:/src/pkg1@2
"""


@pytest.mark.parametrize("case", HARMLESS.strip().split("\n"))
def test_harmless_text_is_returned_untouched(case):
    text = case.replace("RANDOM", RANDOM).replace("UUID", UUID).replace("↵", "\n")
    assert redact(text) is text


def test_webhook_keeps_its_host():
    address = "https://hooks.slack" + ".com/services/"
    assert redact(f"{address}T01/B01/{fake(24)} ok") == f"{address}[REDACTED:webhook] ok"


def test_nameless_aws_secret_goes_with_its_id():
    assert redact(f"bob,{AWS_ID},{fake(40)}") == "bob,[REDACTED:aws_key],[REDACTED:aws_key]"


LAYOUTS = {
    "plain": "\n".join,
    "crlf": "\r\n".join,
    "joined": " ".join,
    "json": lambda lines: json.dumps("\n".join(lines)),
    "json twice": lambda lines: json.dumps(json.dumps("\r\n".join(lines))),
    "added": lambda lines: "".join(f"+{line}\n" for line in lines),
    "removed": lambda lines: "".join(f"-  {line}\n" for line in lines),
    "cat -n": lambda lines: "".join(f"{n:6}\t{line}\n" for n, line in enumerate(lines)),
    "arrows": lambda lines: "".join(f"{n:4}→{line}\n" for n, line in enumerate(lines)),
    "grep": lambda lines: "".join(f"a/k.pem-{n}-{line}\n" for n, line in enumerate(lines)),
    "code": lambda lines: "".join(f'  "{line}\\n" +\n' for line in lines),
    "log": lambda lines: "".join(f"app | INFO {line}\n" for line in lines),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kept", [slice(None), slice(-1), slice(1, None)], ids=str)
@pytest.mark.parametrize("label", ["PRIVATE KEY", "OPENSSH PRIVATE KEY", "PGP PRIVATE KEY BLOCK"])
def test_private_key_goes_in_any_layout_even_when_cut(layout, kept, label):
    def lay_out(body):
        return LAYOUTS[layout]([fence("BEGIN", label), *body, fence("END", label)][kept])

    assert redact(lay_out(BODY)) == lay_out(["[REDACTED:private_key]"] * len(BODY))


def test_private_key_with_armour_headers_and_a_gap():
    lines = [fence("BEGIN"), "Proc-Type: 4,ENCRYPTED", "", "{}", "[20 lines left out]", "{}", "ok"]
    template = "\n".join(lines)
    assert redact(template.format(*BODY)) == template.format(*["[REDACTED:private_key]"] * 2)


def test_code_that_mentions_the_fences_stays():
    code = f'A = "{fence("BEGIN")}"\nif A in text:\n    return\nB = "{fence("END")}"\nrest\n'
    assert redact(code) is code


def test_values_keep_their_structure():
    arguments = {
        "command": f"echo {GITHUB}",
        "env": [{"name": "DB_PASSWORD", "value": "letmein"}, {"name": "USER", "value": "bob"}],
        "argv": ["tool", "--password", "letmein", "run"],
        "headers": {"Authorization": f"Bearer {RANDOM}", "Cookie": f"sid={RANDOM}"},
        "password": "hunter2",
        "passcode": 482913,
        "kept": {"api_key": "${KEY}", "session_id": UUID, "max_tokens": 5, "token": None},
    }
    before = json.dumps(arguments)
    redacted = Redactor().value(arguments)
    assert redacted == {
        "command": "echo [REDACTED:github_token]",
        "env": [{"name": "DB_PASSWORD", "value": "[REDACTED:password]"}, arguments["env"][1]],
        "argv": ["tool", "--password", "[REDACTED:password]", "run"],
        "headers": {
            "Authorization": "Bearer [REDACTED:authorization]",
            "Cookie": "sid=[REDACTED:cookie]",
        },
        "password": "[REDACTED:password]",
        "passcode": "[REDACTED:password]",
        "kept": arguments["kept"],
    }
    assert Redactor().value(redacted) == redacted
    assert json.dumps(arguments) == before


@pytest.mark.parametrize("fields", [("Name", "Value"), ("ParameterKey", "ParameterValue")])
def test_value_is_judged_by_the_field_that_names_it(fields):
    name, value = fields
    redacted = Redactor().value({name: "DbPassword", value: "letmein"})
    assert redacted == {name: "DbPassword", value: "[REDACTED:password]"}


def test_secrets_as_keys_do_not_collide():
    redacted = Redactor().value({GITHUB: 1, GITHUB + "a": 2})
    assert list(redacted.values()) == [1, 2]
    assert GITHUB not in str(redacted)


def test_deep_nesting():
    value = [GITHUB]
    for _ in range(5000):
        value = [value]
    value = Redactor().value(value)
    while isinstance(value, list):
        (value,) = value
    assert value == "[REDACTED:github_token]"


def test_own_patterns_and_literals():
    redactor = Redactor([r"ACME-\d+", "é+"], ["a.c", ""])
    assert redactor.text("ACME-12 éé a.c abc") == "[REDACTED:custom] " * 3 + "abc"


def test_own_pattern_across_lines_keeps_the_diff():
    redacted = Redactor([r"(?s)<<.*>>"]).text("+a <<b\r\n-c\n \n d>> e\n")
    assert redacted == "+a {0}\r\n-{0}\n \n {0} e\n".format("[REDACTED:custom]")


def test_markers_are_never_rewritten():
    redactor = Redactor(["[A-Z]{4}"], ["custom"])
    once = redactor.text("ABCD")
    assert once == "[REDACTED:custom]"
    assert redactor.text(once) is once


@pytest.mark.parametrize("pattern", ["(", "(?=a)", "", "a*", r"\b"])
def test_bad_pattern_is_named_quietly(pattern, capfd):
    with pytest.raises(BadSettings) as raised:
        Redactor([pattern])
    assert f"`{pattern}`" in raised.value.message
    assert raised.value.hint
    assert capfd.readouterr().err == ""


PIECES = [
    *("password", "API_KEY", "token", "Cookie: ", "Authorization: ", "Bearer ", "curl -u ", "://"),
    *(*"=:\"'\\ \n\r+-@;,&<>é(", "\\n", "hunter2", REDACTED, "[REDACTED:secret]", RANDOM, GITHUB),
    *(AWS_ID, fence("BEGIN"), fence("END"), BODY[0]),
    *('"value":', '"name":', "auth=(", "setenv(", "/", "gh secret set A -b ", '\n+ "hunter2"'),
]


@settings(max_examples=500, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join))
def test_idempotent_and_keeps_lines_and_diff_signs(text):
    once = redact(text)
    assert redact(once) is once
    for old, new in zip(text.split("\n"), once.split("\n"), strict=True):
        assert new[:1] == old[:1] or old[:1] not in "+- "


NEAR_MISSES = [
    *("token=", "token=a.b(", 'password="', 'password=\\"', "password: ", "<password>", "sk-"),
    *("eyJ", "://a:", "curl ", "curl -u ", "mysql ", "cookie=", "cookie=a=b;", "x_cookie=a=b;"),
    *("cookie:a=", "Authorization:", fence("BEGIN"), fence("END") + "\n", GITHUB + " ", "\\", "a"),
    *(
        "token=\n-",
        'token=\n"a1b2c3 token=',
        'token=\\n-"a1b2c3"',
        'f("token","',
        "auth=(",
        "://a:b/",
    ),
    *(
        'value:"',
        'name:"token",',
        "gh secret set ",
        "echo ",
        "echo a | ",
        "secret: |\n a1b2c3\n",
        '-"a1b2c3d4" token=\n',
    ),
]


@pytest.mark.parametrize("piece", NEAR_MISSES, ids=lambda piece: piece[:16])
def test_time_is_linear(piece):
    def seconds(size):
        text = piece * (size // len(piece))
        started = time.process_time()
        redact(text)
        return time.process_time() - started

    assert seconds(40_000) < 24 * seconds(5_000) + 0.05


def test_huge_line():
    filler = "word " * 2_000_000
    assert redact(f"{filler}{GITHUB} {filler}") == f"{filler}[REDACTED:github_token] {filler}"
