site_name: dask-offload
site_description: Run your own Dask clusters from JupyterLab, on this machine or on Slurm GPUs
site_dir: dist/manual
strict: true
# So that the built pages open from disk, and pictures have the same paths as in the sources.
use_directory_urls: false

theme:
  name: readthedocs
  highlightjs: false # it would come from another host

extra_css: [manual.css]

markdown_extensions:
  - codehilite:
      guess_lang: false
      noclasses: true
  - toc:
      permalink: true

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - First steps: index.md
  - Guide:
      - cells.md
      - many-gpus.md
      - background.md
      - notebooks.md
      - panel.md
      - dashboards.md
      - resources.md
      - scaling.md
      - store.md
      - pools.md
      - runs.md
      - experiments.md
      - troubleshooting.md
      - moving.md
  - For admins:
      - sites.md
      - portals.md
  - Reference:
      - Contents: reference/index.md
      - reference/spec.md
      - reference/cells.md
      - reference/devices.md
      - reference/runs.md
      - reference/python.md
      - reference/cli.md
      - reference/rest.md
      - reference/panel.md
      - reference/messages.md
      - reference/faults.md
      - reference/settings.md
      - reference/sites.md
      - reference/systems.md
      - reference/security.md
      - reference/private-server.md
      - reference/moving.md
      - reference/alternatives.md
  - Development:
      - development/architecture.md
      - development/endings.md
      - development/benchmarks.md
      - development/contributing.md
