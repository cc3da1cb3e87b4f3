from django.urls import path

from runs.pages import inspector, listing, upload, whole

urlpatterns = [
    path("p/<project>/import/", upload.upload, name="upload"),
    path("p/<project>/runs/", listing.run_list, name="runs"),
    path("p/<project>/runs/<run>/", inspector.run_page, name="run"),
    path("p/<project>/runs/<run>/value/", whole.value_page, name="run_value"),
]
