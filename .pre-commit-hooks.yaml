- id: abiscan
  name: abiscan
  description: Check that the compiled extensions of the project's environment will load.
  entry: abiscan
  language: python
  # An install changes no tracked file, so the hook cannot wait for one.
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-push, post-checkout, post-merge, post-rewrite, manual]
