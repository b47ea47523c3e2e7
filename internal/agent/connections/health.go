package connections

import (
	"encoding/json"
	"time"

	"github.com/lnk-sandbox/lnk/internal/base/store"
)

const healthName = "health.json"

// State is whether a connection works.
type State string

// The states.
const (
	// Off means that the agent is not running.
	Off        State = "off"
	Connecting State = "connecting"
	Connected  State = "connected"
	// Down means that the service can't be reached, or fails.
	Down        State = "down"
	RateLimited State = "rate-limited"
	// Refused means that the service does not accept the token.
	Refused State = "refused"
	// Broken means that the connection's files can't be used.
	Broken State = "broken"
)

// Health is what the bridge last said of a connection.
type Health struct {
	State State     `json:"state"`
	Since time.Time `json:"since,omitzero"`
	// Problem is the last error, with its remedy if there is one. Retry is the time of the next attempt.
	Problem string    `json:"problem,omitempty"`
	Retry   time.Time `json:"retry,omitzero"`
}

type healthRecord struct {
	Version int `json:"version"`
	Health
}

// WriteHealth is for the bridge.
func (s Store) WriteHealth(service string, health Health) error {
	data, err := json.Marshal(healthRecord{version, health})
	if err != nil {
		return err
	}
	return store.WriteFileNoSync(s.Path(service, healthName), data)
}

// Status is a connection, as `lnk agent status` shows it.
type Status struct {
	Service string `json:"service"`
	Bot     Party  `json:"bot,omitzero"`
	Owner   Party  `json:"owner,omitzero"`
	Health
	Gaps []Gap `json:"gaps,omitempty"`
}

// Statuses describes each connection. isServed says whether the agent runs, and so has a bridge or is about to.
func (s Store) Statuses(isServed bool) (all []Status) {
	for _, service := range s.Services() {
		c, err := s.Read(service)
		status := Status{Service: service, Bot: c.Bot, Owner: c.Owner, Health: Health{State: Off}, Gaps: s.gaps(service)}
		switch {
		case err != nil:
			status.Health = Health{State: Broken, Problem: err.Error()}
		case isServed:
			status.Health = s.health(service)
		}
		all = append(all, status)
	}
	return all
}

// health does not believe the record of a bridge that has died.
func (s Store) health(service string) Health {
	if release, err := s.Claim(service); err == nil {
		release()
		return Health{State: Connecting}
	}
	record := healthRecord{Health: Health{State: Connecting}}
	if store.ReadRecord(s.Path(service, healthName), version, &record, "") != nil {
		return Health{State: Connecting}
	}
	return record.Health
}
