"""Tests of workflows: the case files, how they run, and how a real run becomes one."""
