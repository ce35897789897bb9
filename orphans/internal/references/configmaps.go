package references

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubesweep/kubesweep/cleanup"
)

// searchedConfigMap holds the names in one ConfigMap's data.
type searchedConfigMap struct {
	ref   cleanup.Ref
	found found
	// listed is its entry in the inventory. One that was created since has its item instead.
	listed *object
	item   cleanup.Item
}

// searchConfigMaps lists the ConfigMaps a second time, with their data, now that the names to look
// for are known. It changes nothing, so it can run while other kinds are added to the index.
func (i *inventory) searchConfigMaps(ctx context.Context, pass *cleanup.Pass, v *view) (searched []searchedConfigMap, _ error) {
	for item, err := range v.list(ctx, pass, cleanup.Read{Resource: cleanup.ConfigMaps, Whole: true}) {
		if err != nil {
			return nil, err
		}
		config, err := cleanup.As[*corev1.ConfigMap](item)
		if err != nil {
			return nil, err
		}
		texts := make([]string, 0, 2*len(config.Data))
		for name, content := range config.Data {
			texts = append(texts, name, content)
		}
		result := searchedConfigMap{ref: item.Ref(), found: i.dictionary.search(texts...), listed: i.find(cleanup.ConfigMaps, placeOf(item))}
		if result.listed == nil {
			result.item = item
		}
		if result.listed == nil || !result.found.isEmpty() {
			searched = append(searched, result)
		}
	}
	return searched, nil
}

func (x *Index) addConfigMapData(searched []searchedConfigMap) {
	for _, config := range searched {
		u := x.User(config.ref)
		if config.listed != nil {
			u.held = &config.listed.held
		} else {
			u = x.add(config.item)
		}
		u.mentionsFound(inSettings, config.found)
	}
}
