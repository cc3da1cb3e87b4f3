from django.urls import path

from runs.pages import listing, upload

urlpatterns = [
    path("p/<project>/import/", upload.upload, name="upload"),
    path("p/<project>/runs/", listing.run_list, name="runs"),
]
