package cleanup

import (
	"encoding/json"
	"errors"
)

type reportDocument struct {
	Entries  []Entry          `json:"entries"`
	Counts   map[Outcome]int  `json:"counts"`
	Errors   []string         `json:"errors"`
	Warnings []string         `json:"warnings"`
	DryRun   bool             `json:"dryRun"`
	Volumes  []RetainedVolume `json:"volumes,omitempty"`
	Clusters []Origin         `json:"clusters,omitempty"`
}

// MarshalJSON writes one object with entries, counts, errors, warnings, dryRun and any volumes and clusters. No list is null.
func (r Report) MarshalJSON() ([]byte, error) {
	document := reportDocument{append([]Entry{}, r.Entries...), r.Counts, []string{}, append([]string{}, r.Warnings...), r.DryRun, r.Volumes, r.Clusters}
	if document.Counts == nil {
		document.Counts = map[Outcome]int{}
	}
	for _, err := range r.Errors {
		document.Errors = append(document.Errors, err.Error())
	}
	return json.Marshal(document)
}

// UnmarshalJSON reads a report back, so that a saved plan can be applied. Its errors keep only
// their text, and due times are not saved.
func (r *Report) UnmarshalJSON(data []byte) error {
	var document reportDocument
	if err := json.Unmarshal(data, &document); err != nil {
		return err
	}
	*r = Report{Entries: document.Entries, Counts: document.Counts, Warnings: document.Warnings, DryRun: document.DryRun, Volumes: document.Volumes, Clusters: document.Clusters}
	for _, text := range document.Errors {
		r.Errors = append(r.Errors, errors.New(text))
	}
	return nil
}
