package cli

import (
	"encoding/json"
	"slices"

	"github.com/kubesweep/kubesweep/cleanup"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/page"
	"github.com/kubesweep/kubesweep/cleanup/cli/internal/tally"
)

// surveyDocument is the usual report, led by two more fields.
type surveyDocument struct {
	report *cleanup.Report
	lead   struct {
		Totals surveyTotals  `json:"totals"`
		Groups []surveyGroup `json:"groups"`
	}
}

type surveyTotals struct {
	tally.Sum
	ByGrade     []tally.Sum `json:"byGrade"`
	ByOwner     []tally.Sum `json:"byOwner"`
	ByNamespace []tally.Sum `json:"byNamespace"`
	ProductsOwn tally.Sum   `json:"productsOwn"`
}

type surveyGroup struct {
	page.Section
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`
}

func newSurveyDocument(report *cleanup.Report, sections []page.Section) surveyDocument {
	found, own := tally.Fold(report.Entries)
	litter := tally.Litter(found)
	notNull := func(sums []tally.Sum) []tally.Sum { return append([]tally.Sum{}, sums...) }
	document := surveyDocument{report: report}
	document.lead.Totals = surveyTotals{
		tally.Of(litter), notNull(tally.ByStanding(litter)), notNull(tally.By(litter, tally.Owner)), notNull(tally.By(litter, tally.Namespace)), tally.Of(own),
	}
	document.lead.Groups = []surveyGroup{}
	for _, section := range sections {
		if sum := tally.Of(section.Entries(found)); sum.Objects > 0 {
			document.lead.Groups = append(document.lead.Groups, surveyGroup{section, sum.Objects, sum.Bytes})
		}
	}
	return document
}

func (d surveyDocument) MarshalJSON() ([]byte, error) {
	lead, err := json.Marshal(d.lead)
	if err != nil {
		return nil, err
	}
	report, err := json.Marshal(d.report)
	if err != nil {
		return nil, err
	}
	return slices.Concat(lead[:len(lead)-1], []byte(","), report[1:]), nil
}
