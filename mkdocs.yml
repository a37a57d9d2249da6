site_name: concept-models
strict: true  # so that a broken link fails the build
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
use_directory_urls: false  # so that the site opens from the disk
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another host
hooks: [tools/add_docstrings.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            merge_init_into_class: true
            docstring_options: {warnings: false}
nav:
  - Start:
      - index.md
      - tutorial.md
      - how-it-works.md
  - Guides:
      - data.md
      - training.md
      - topics.md
      - explaining.md
      - judges.md
      - openai-judge.md
      - report.md
      - themes.md
      - sharing.md
      - deploying.md
      - teaching.md
  - Reference:
      - api.md
      - metrics.md
      - method.md
      - research.md
      - benchmarks.md
      - speed.md
      - concepts.md
