package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// deliverLog hands the program's log, and the report in it, to a launcher that asks for them.
func (a *attempt) deliverLog(ctx context.Context) {
	if (a.Log == nil && a.Report == nil) || a.lastPod == "" {
		return
	}
	var text bytes.Buffer
	var copies []io.Writer
	if a.Log != nil {
		copies = append(copies, a.Log)
	}
	if a.Report != nil {
		copies = append(copies, &text)
	}
	log, err := a.api.core.Pods(a.job.Namespace).GetLogs(a.lastPod, &corev1.PodLogOptions{Container: a.programName()}).Stream(ctx)
	if err == nil {
		defer log.Close()
		_, err = io.Copy(io.MultiWriter(copies...), log)
	}
	if err != nil {
		a.warn("the log of Pod %s could not be read: %v", a.lastPod, err)
	}
	if err != nil || a.Report == nil {
		return
	}
	if report, err := reportIn(text.Bytes()); err != nil {
		a.warn("the log of Pod %s holds no report, for which the program needs --output=json: %v", a.lastPod, err)
	} else {
		a.Report(report)
	}
}

// reportLine tells the lines of a JSON report from those of stderr, which a log mixes in.
var reportLine = regexp.MustCompile(`(?m)^(\{|\}|\{"entries":.*| +["{}\]].*)$`)

func reportIn(log []byte) (*cleanup.Report, error) {
	var document struct {
		cleanup.Report
		Errors []string
	}
	if err := json.Unmarshal(bytes.Join(reportLine.FindAll(log, -1), nil), &document); err != nil {
		return nil, err
	}
	if document.Counts == nil {
		return nil, errors.New("its JSON has no counts")
	}
	for _, text := range document.Errors {
		document.Report.Errors = append(document.Report.Errors, errors.New(text))
	}
	return &document.Report, nil
}
