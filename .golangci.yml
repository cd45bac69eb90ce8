version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gochecksumtype
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
