from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib.auth.password_validation import validate_password

from accounts import clock, services
from accounts.models import Role


@contextmanager
def errors_on(form: forms.Form) -> Iterator[None]:
    """Show a service's ValidationError on the form."""
    try:
        yield
    except forms.ValidationError as error:
        form.add_error(None, error)


class PasswordForm(forms.Form):
    password1 = forms.CharField(
        label="Password",
        help_text="Eight characters or more, and not a common one.",
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )
    password2 = forms.CharField(
        label="Password again", strip=False, widget=forms.PasswordInput({"autocomplete": "new-password"})
    )

    def clean_password2(self) -> str:
        again: str = self.cleaned_data["password2"]
        if again != self.cleaned_data.get("password1", again):
            raise forms.ValidationError("The two passwords differ.")
        return again


class FirstAdminForm(PasswordForm):
    field_order = ["username"]
    username = forms.CharField(
        help_text="The log shows this name beside your decisions. It cannot be changed.",
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none", "autofocus": True}),
    )


class NameForm(forms.Form):
    name = forms.CharField(widget=forms.TextInput({"autocomplete": "off", "autocapitalize": "none"}))


class KeyForm(NameForm):
    kind = forms.ChoiceField(choices=[("runtime", "Runtime: for an agent"), ("personal", "Personal: acts as you")])
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), (7, "In 7 days"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")],
        coerce=int,
        required=False,
    )

    def __init__(self, data: Any, *, is_admin: bool) -> None:
        super().__init__(data)
        if not is_admin:
            self.fields["kind"] = forms.ChoiceField(choices=[("personal", "Personal: acts as you")])

    def expires_at(self) -> datetime | None:
        days = self.cleaned_data["days"]
        return clock.now() + timedelta(days=days) if days else None


class RoleForm(forms.Form):
    role = forms.ChoiceField(choices=Role.choices, initial=Role.APPROVER)
    groups = forms.CharField(required=False, widget=forms.TextInput({"placeholder": "finance, on-call"}))

    def clean_groups(self) -> list[str]:
        groups = [group.strip() for group in self.cleaned_data["groups"].split(",") if group.strip()]
        for group in groups:
            if len(words := group[:70].split()) > 1:
                hint = f"Write {'-'.join(words)} for one group, or put commas between several."
                raise forms.ValidationError(f"A group's name has no spaces. {hint}")
        return groups


class MemberForm(NameForm, RoleForm):
    field_order = ["name"]
    existing = forms.BooleanField(label="They already have an account on this server", required=False)

    def clean(self) -> None:
        """Add an existing account only if the admin confirms it: whoever made the account may know its password."""
        if (name := self.cleaned_data.get("name")) is None:
            return
        if services.find_user(name) is None:
            if self.cleaned_data["existing"]:
                self.add_error("name", "No account has this name. Correct it, or clear the box to make one.")
        elif not self.cleaned_data["existing"]:
            self.add_error("name", "An account has this name. Tick the box if you know that it is theirs.")
