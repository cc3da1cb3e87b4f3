from django.urls import path

from runs.pages import listing

urlpatterns = [
    path("p/<project>/runs/", listing.run_list, name="runs"),
]
