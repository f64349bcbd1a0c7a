;; For `sparse jar` and `sparse submit`. The jar holds only Python, so it has no dependencies.
(defproject stormsift "0"
  :source-paths []
  :resource-paths ["_resources"]
  :target-path "_build"
  :jar-exclusions [#"__pycache__"])
