;; For `sparse jar` and `sparse submit`. Workers run the installed package, with its compiled kernels, so the jar holds
;; only the folder that Storm starts them in.
(defproject stormsift "0"
  :source-paths []
  :resource-paths []
  :filespecs [{:type :bytes :path "resources/README" :bytes "Stormsift is installed on the Supervisors.\n"}]
  :target-path "_build/jar")
