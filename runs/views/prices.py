"""The settings page for prices."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from accounts import clock
from accounts.access import Principal
from accounts.decorators import page
from accounts.models import Project, Role
from runs import prices
from runs.core.pricing.prices import OWN, OwnPrice, package
from runs.core.problems import Problem
from runs.selectors import costs
from runs.web import parameters

_MODELS_SHOWN = 50
_RATES = OwnPrice._fields[2:]


def _rate(label: str, **options: Any) -> forms.DecimalField:
    return forms.DecimalField(label=label, min_value=0, max_digits=11, decimal_places=6, **options)


class PriceForm(forms.Form):
    model = forms.CharField(
        max_length=200,
        help_text="As the log names it, in any letter case. A name that genai-prices lists, such as "
        "<code>gpt-4o</code>, also holds for its dated versions.",
        widget=forms.TextInput({"class": "mono", "spellcheck": "false", "autocapitalize": "none"}),
    )
    input = _rate("Input")
    output = _rate("Output")
    cache_read = _rate("Cache reads", required=False)
    cache_write = _rate("Cache writes", required=False)
    since = forms.DateField(
        label="From",
        required=False,
        help_text="The first day, in UTC. Leave it empty to price all calls, old ones too.",
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
    )

    def clean_model(self) -> str:
        name: str = self.cleaned_data["model"].lower()
        if not name.isprintable() or len(name) > 200:
            raise forms.ValidationError("Give a name of at most 200 characters, with no control characters.")
        return name


@page(role=Role.ADMIN, methods=("GET", "HEAD", "POST"))
def settings(request: HttpRequest, who: Principal) -> HttpResponse:
    """`model` fills the form with a model's name, and `edit` with one of the project's prices."""
    project = who.project
    if (pk := parameters.number(request.POST, "remove")) is not None:
        prices.remove(project, pk, by=who.by)
        messages.success(request, "Removed. Runs are priced again.")
        return redirect("prices", project.name)
    own, edited = prices.listed(project), parameters.number(request.GET, "edit")
    named: dict[str, Any] = {"model": request.GET.get("model", "")[:200]}
    initial = next((vars(each) for each in own if each.pk == edited), named)
    initial = initial | {name: f"{initial[name].normalize():f}" for name in _RATES if initial.get(name) is not None}
    form = PriceForm(request.POST if request.method == "POST" else None, initial=initial)
    if form.is_valid():
        try:
            prices.save(project, OwnPrice(**form.cleaned_data), by=who.by)
        except Problem as problem:
            if problem.code != "too_many_prices":
                raise
            form.add_error(None, problem.detail)
        else:
            messages.success(request, "Saved. Runs are priced again, old ones too.")
            return redirect("prices", project.name)
    context = {
        "form": form,
        "own": own,
        "package": package(),
        "left": costs.catch_up(project.runs.all(), costs.PAGE_SECONDS),
        "unpriced": costs.unpriced_models(project, _MODELS_SHOWN),
        "listed": _listed(project),
    }
    return render(request, "settings/prices.html", context, status=422 if form.errors else 200)


def _listed(project: Project) -> list[dict[str, Any]]:
    """Today's prices of the models in use, where they are the package's."""
    book, now, rows = costs.price_book(project), clock.now(), []
    for model in costs.priced_models(project, _MODELS_SHOWN):
        if (rates := book.rates(model, now)) and rates.source != OWN:
            stated = rates.as_json()
            rows.append({"model": model, "rates": [stated.get(f"{name}_mtok") for name in _RATES]})
    return rows
