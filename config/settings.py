"""Django's settings. What an operator may change is read from the environment: see docs/settings.md."""

import os
from pathlib import Path

from django.utils.functional import lazy

from config import assets, environment

BASE_DIR = Path(__file__).resolve().parent.parent
_url = environment.public_url()
_https = bool(_url and _url.scheme == "https")

FOLDLINE_DATA = environment.data_folder()
FOLDLINE_URL = _url.geturl() if _url else ""
FOLDLINE_SIGNING_KEY = os.environ.get("FOLDLINE_SIGNING_KEY", "")
FOLDLINE_NOTIFY_PRIVATE = environment.flag("FOLDLINE_NOTIFY_PRIVATE")
FOLDLINE_SLACK_API = environment.slack_api()
FOLDLINE_THREADS = environment.WORKER_THREADS
FOLDLINE_RATE_LIMIT = environment.number("FOLDLINE_RATE_LIMIT", 5000)
FOLDLINE_REQUEST_LOG = environment.choice("FOLDLINE_REQUEST_LOG", "errors", "all", "none")

# Lazy, so that checking an export needs no data folder.
SECRET_KEY = lazy(environment.secret, str)()
DEBUG = False
DATABASES = {"default": environment.database()}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django_htmx",
    "accounts",
    "runs",
    "approvals",
    "config",
    "allauth",
    "allauth.account",
    "allauth.mfa",
]
MIDDLEWARE = [
    "config.middleware.ContentSecurityPolicy",
    "config.middleware.HostCheck",
    "django.middleware.security.SecurityMiddleware",
    "config.middleware.Problems",
    "config.forms.middleware.Once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "allauth.account.middleware.AccountMiddleware",
]
ROOT_URLCONF = "config.urls"
FOLDLINE_RUN_LIST = "runs.selectors.run_list.page"  # `foldline view` orders its runs otherwise.
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "builtins": ["config.forms.tags"],
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "config.navigation.context",
            ],
        },
    }
]

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

# Hosts, origins and the sub-path all follow from the one public URL.
_host = _url.hostname if _url and _url.hostname else "localhost"
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", f"[{_host}]" if ":" in _host else _host]
ALLOWED_HOSTS += environment.names("FOLDLINE_ALLOWED_HOSTS")
CSRF_FAILURE_VIEW = "config.views.csrf_failure"
CSRF_TRUSTED_ORIGINS = [f"{_url.scheme}://{_url.netloc}"] if _url else []
FORCE_SCRIPT_NAME = _url.path if _url and _url.path else None
STATIC_URL = f"{FORCE_SCRIPT_NAME or ''}/static/{assets.version()}/"
SESSION_COOKIE_NAME = "foldline_session"
CSRF_COOKIE_NAME = "foldline_csrf"
SESSION_COOKIE_PATH = CSRF_COOKIE_PATH = FORCE_SCRIPT_NAME or "/"
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = _https
SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https") if _https else None
SECURE_REDIRECT_EXEMPT = ["(^|/)(v1/|healthz$|metrics$)"]  # Agents and probes may come from behind the proxy.
SECURE_HSTS_SECONDS = 180 * 86400 if _https else 0
# These two ask for HSTS on every subdomain and in browsers' built-in lists, which is for the domain's owner to choose.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]
ALLAUTH_TRUSTED_PROXY_COUNT = environment.number("FOLDLINE_PROXIES", 0)
DATA_UPLOAD_MAX_MEMORY_SIZE = 64 * 1024 * 1024

AUTH_USER_MODEL = "accounts.User"
AUTHENTICATION_BACKENDS = ["allauth.account.auth_backends.AuthenticationBackend"]
LOGIN_URL = "account_login"
LOGIN_REDIRECT_URL = "home"
ACCOUNT_ADAPTER = "accounts.adapters.AccountAdapter"
ACCOUNT_EMAIL_VERIFICATION = "none"
ACCOUNT_SESSION_REMEMBER = True
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
MFA_ADAPTER = "accounts.second_factor.Adapter"
MFA_TOTP_ISSUER = "Foldline"
MFA_TOTP_TOLERANCE = 1
# Attempts to sign in are counted in the database, so that their limits hold across servers.
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.db.DatabaseCache",
        "LOCATION": "accounts_cacheentry",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}

# These apps are slow to import, so they are optional. Their tables are made at the next start, and never dropped.
if _oidc := environment.oidc_app():
    INSTALLED_APPS += ["allauth.socialaccount", "allauth.socialaccount.providers.openid_connect"]
    SOCIALACCOUNT_PROVIDERS = {"openid_connect": {"APPS": [_oidc]}}
    SOCIALACCOUNT_ADAPTER = "accounts.oidc.Adapter"
FOLDLINE_OIDC_CLAIM = os.environ.get("FOLDLINE_OIDC_CLAIM") or "email"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {"class": "config.logs.Formatter", "format": "%(asctime)s %(levelname)s %(name)s %(message)s"}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"foldline": {"level": "INFO"}, "django": {"handlers": [], "level": "ERROR"}},
}
