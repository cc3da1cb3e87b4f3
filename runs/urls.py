from django.urls import path, re_path

from runs.views import (
    audit,
    compare,
    data_settings,
    failures,
    forking,
    full_prompt,
    full_value,
    inspector,
    prices,
    reducers,
    run_list,
    upload,
)

_FILE = r"(?P<file>audit\.csv|log\.jsonl|evidence\.zip)"
_RUN_FILE = r"(?P<file>audit\.csv|log\.jsonl|evidence\.zip|transcript\.md|run\.html)"

urlpatterns = [
    path("p/<project>/settings/data/", data_settings.data, name="data"),
    path("p/<project>/settings/prices/", prices.settings, name="prices"),
    path("p/<project>/settings/reducers/", reducers.editor, name="reducers"),
    path("p/<project>/audit/", audit.audit, name="audit"),
    path("p/<project>/audit/public-key.pem", audit.public_key, name="public_key"),
    re_path(rf"^p/(?P<project>[^/]+)/audit/{_FILE}$", audit.project_file, name="project_file"),
    re_path(rf"^p/(?P<project>[^/]+)/runs/(?P<run>[^/]+)/{_RUN_FILE}$", audit.run_file, name="run_file"),
    path("p/<project>/import/", upload.upload, name="upload"),
    path("p/<project>/compare/", compare.compare, name="compare"),
    path("p/<project>/failures/", failures.groups_page, name="failures"),
    path("p/<project>/failures/<group>/", failures.group_page, name="failure"),
    path("p/<project>/runs/", run_list.run_list_page, name="runs"),
    path("p/<project>/runs/<run>/", inspector.run_page, name="run"),
    path("p/<project>/runs/<run>/branch/", inspector.branch, name="run_branch"),
    path("p/<project>/runs/<run>/fork/", forking.fork, name="run_fork"),
    path("p/<project>/runs/<run>/value/", full_value.value_page, name="run_value"),
    path("p/<project>/runs/<run>/prompt/", full_prompt.prompt_page, name="run_prompt"),
]
