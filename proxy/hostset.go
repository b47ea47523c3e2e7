package proxy

import (
	"strings"

	"github.com/lnk-sandbox/lnk/spec"
)

// hostSet finds the values filed under the host rules that match a name. A lookup
// costs the same however many rules there are.
type hostSet[T any] struct {
	exact    map[spec.Name][]T
	suffixes map[string][]T // ".example.com"
	anyHost  []T
}

func (s *hostSet[T]) add(host spec.Host, value T) {
	if s.exact == nil {
		s.exact, s.suffixes = map[spec.Name][]T{}, map[string][]T{}
	}
	if name, ok := host.Exact(); ok {
		s.exact[name] = append(s.exact[name], value)
	} else if host.IsAny() {
		s.anyHost = append(s.anyHost, value)
	} else if suffix, ok := strings.CutPrefix(host.String(), "*"); ok {
		s.suffixes[suffix] = append(s.suffixes[suffix], value)
	}
}

// find returns the values for name, those of the narrowest rule first. The caller must not change them.
func (s *hostSet[T]) find(name spec.Name) []T {
	found := s.exact[name]
	join := func(more []T) {
		if len(found) == 0 {
			found = more
		} else if len(more) > 0 {
			found = append(found[:len(found):len(found)], more...)
		}
	}
	if _, isAddr := name.Addr(); !isAddr && len(s.suffixes) > 0 {
		text := name.String()
		for i := range len(text) {
			if text[i] == '.' {
				join(s.suffixes[text[i:]])
			}
		}
	}
	join(s.anyHost)
	return found
}
