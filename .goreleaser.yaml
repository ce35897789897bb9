# "make dist" runs this. It publishes nothing.
version: 2
project_name: kubesweep

snapshot:
  version_template: '{{ trimprefix .Env.VERSION "v" }}'

builds:
  - main: ./examples/kubesweep
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/kubesweep/kubesweep/cleanup/cli.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64, windows_amd64]

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - README.md
      - {src: examples/kubesweep/rules/*.yaml, dst: rules, strip_parent: true}
      - {src: examples/kubesweep/rules/tests/*.yaml, dst: rules/tests, strip_parent: true}

checksum:
  name_template: checksums.txt

krews:
  - name: sweep
    homepage: https://github.com/kubesweep/kubesweep
    url_template: https://github.com/kubesweep/kubesweep/releases/download/v{{ .Version }}/{{ .ArtifactName }}
    short_description: Clean up a cluster by rules, and undo it
    description: |
      Deletes finished Jobs, expired objects and orphans, or whatever a rules
      file names. Keeps what is in doubt, can warn first, and restores from its
      own backups. Also uninstalls a manifest and explains stuck deletions.
    repository: {owner: kubesweep, name: krew-index}
    skip_upload: true

changelog:
  disable: true
