site_name: rltrials
site_description: Run a pre-registered reinforcement-learning study with one command

# Every page is then one file, so the site opens from a folder and images resolve as on GitHub.
use_directory_urls: false
exclude_docs: |
  generate.py
  generators/
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # It would be fetched from Google.
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Overview: index.md
  - tutorial.md
  - concepts.md
  - Guides:
      - guides/suites.md
      - guides/scripts.md
      - guides/environments.md
      - guides/datasets.md
      - guides/logs.md
      - guides/notebooks.md
      - guides/rliable.md
      - guides/own-game.md
      - guides/packages.md
      - guides/designs.md
      - guides/watching.md
      - guides/clusters.md
      - guides/changes.md
      - guides/paper.md
      - guides/troubleshooting.md
  - Reference:
      - reference/plan.md
      - reference/commands.md
      - reference/python.md
      - reference/statistics.md
      - reference/files.md
      - reference/learners.md
      - reference/gameboy.md
      - reference/game-spec.md
  - Studies:
      - studies/observations.md
      - studies/zoo.md
      - studies/boardsim.md
      - studies/debugzero.md
      - studies/codereview.md
      - studies/code-tasks.md
      - studies/pokemon-red.md
  - About:
      - benchmarks.md
      - tested.md
      - architecture.md
