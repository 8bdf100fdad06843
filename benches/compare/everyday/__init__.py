"""Whole jobs as users meet them: text, frames and files in, and results or files out, each as a first run."""
