package cli

import (
	"github.com/lnk-sandbox/lnk/internal/agent"
	"github.com/lnk-sandbox/lnk/internal/link/bridge/launcher"
	"github.com/lnk-sandbox/lnk/internal/link/delivery"
	"github.com/lnk-sandbox/lnk/internal/link/schedule"
	"github.com/lnk-sandbox/lnk/internal/link/team"
)

// agentServices run beside the harness of every agent that is started, for as long as its supervisor lives.
func agentServices() []agent.Service {
	return []agent.Service{
		launcher.Service(),
		schedule.Service(),
		team.Service(),
		delivery.GuestService(),
	}
}
