"""Build the images of the tasks that have a Dockerfile."""

from skillbench.runner.images import build_images
from skillbench.workflow.script import run_script

run_script(build_images)
