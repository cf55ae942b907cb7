version: "2"
run:
  build-tags: [e2e]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, wastedassign]
  settings:
    gocritic:
      disabled-checks: [ifElseChain, appendAssign, exitAfterDefer]
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: var-naming
        - name: error-strings
        - name: receiver-naming
        - name: redefines-builtin-id
        - name: unreachable-code
    staticcheck:
      dot-import-whitelist: [github.com/coppice/coppice/internal/testenv]
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
