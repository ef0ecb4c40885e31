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
  - Using it:
      - The panel: panel.md
      - Dashboards: dashboards.md
      - Choosing resources: spec.md
      - Scaling: scaling.md
      - CPUs and GPUs together: pools.md
      - Offloading cells: cells.md
      - Giving jobs back: store.md
      - Notebooks: notebooks.md
      - Runs: runs.md
      - Experiments: experiments.md
      - Troubleshooting: troubleshooting.md
      - Moving here: moving.md
  - For admins:
      - Setting up a site: sites.md
      - Hubs and portals: portals.md
      - Security: security.md
  - Reference:
      - Python: python.md
      - Command line: cli.md
      - REST: rest.md
      - Benchmarks: development/benchmarks.md
  - Developing:
      - Architecture: development/architecture.md
      - Endings: development/endings.md
      - Contributing: development/contributing.md
