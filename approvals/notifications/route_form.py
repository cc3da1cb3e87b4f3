"""The fields that route a target, of any kind."""

from django import forms

from approvals.core.routing import Route
from approvals.models import Target

_LINES = forms.Textarea({"rows": 2, "placeholder": "One name to a line. Leave it empty for all."})
_RISK_CHOICES = {
    "": "Any",
    "high": "High",
    "high medium": "High or medium",
    "medium": "Medium",
    "medium low": "Medium or low",
    "low": "Low",
}


class RouteForm(forms.Form):
    """What a target hears of."""

    requested = forms.BooleanField(label="Tell of new requests", required=False, initial=True)
    escalated = forms.BooleanField(label="Tell of escalated requests", required=False, initial=True)
    decided = forms.BooleanField(label="Tell of decided, expired or withdrawn ones", required=False, initial=True)
    failures = forms.BooleanField(label="Tell of new failure groups, in any run", required=False)
    groups = forms.CharField(label="Only for these groups", required=False, max_length=2000, widget=_LINES)
    rules = forms.CharField(label="Only under these rules or limits", required=False, max_length=2000, widget=_LINES)
    risk = forms.ChoiceField(label="Only at this risk", required=False, choices=_RISK_CHOICES)

    @classmethod
    def of(cls, target: Target) -> "RouteForm":
        initial = {"groups": "\n".join(target.groups), "rules": "\n".join(target.rules), "risk": " ".join(target.risks)}
        told = {name: name in target.notify_on for name in Target.TOPICS}
        form = cls(initial=initial | told, auto_id=f"target-{target.pk}-%s")
        if target.kind == Target.Kind.SLACK:
            del form.fields["failures"]
        return form

    @property
    def notify_on(self) -> list[str]:
        return [name for name in Target.TOPICS if self.cleaned_data.get(name)]

    @property
    def route(self) -> Route:
        groups, rules = (
            [line.strip() for line in self.cleaned_data[name].splitlines() if line.strip()]
            for name in ("groups", "rules")
        )
        return Route(groups, rules, self.cleaned_data["risk"].split())
