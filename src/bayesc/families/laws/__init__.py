"""Distributions whose arguments are nodes: a family with its arguments, and the forms that wrap one."""

from bayesc.families.laws.censored import Censored
from bayesc.families.laws.improper import Derived, Flat, Jeffreys
from bayesc.families.laws.law import Law, Wrapper
from bayesc.families.laws.mixture import Mixture, Point
from bayesc.families.laws.plain import Plain
from bayesc.families.laws.truncated import Truncated
