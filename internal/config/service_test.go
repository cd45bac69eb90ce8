package config_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"reaper/internal/config"
)

func TestACommandIsAtLeastAsCarefulAsTheService(t *testing.T) {
	const shared = "REAPER_KEEP=file\nREAPER_REMOVE_DIRS_AFTER=1h\n"
	for name, test := range map[string]struct {
		args           string
		unit, own      env
		typed          []string
		want, fromUnit string
	}{
		"a plain unit changes nothing": {want: "[file] 1m0s true 1h0m0s false"},
		"patterns add up": {
			args: "--dry-run -keep a --keep=${B} $MORE", unit: env{"REAPER_KEEP": "unit", "B": "b", "MORE": "--keep 'c*'"}, typed: []string{"keep=typed"},
			want: "[typed file a b c* unit] 1m0s true 1h0m0s false", fromUnit: "keep",
		},
		"longer waits and switches that are off count": {
			args: "--remove-secrets=false", unit: env{"REAPER_GRACE": "1h", "REAPER_REMOVE_DIRS_AFTER": "off"},
			want: "[file] 1h0m0s false off false", fromUnit: "grace",
		},
		"bolder settings do not": {
			args: "--remove-volumes", unit: env{"REAPER_GRACE": "0s", "REAPER_REMOVE_DIRS_AFTER": "0"}, want: "[file] 1m0s true 1h0m0s false",
		},
		"the command's own choice stands": {
			unit: env{"REAPER_GRACE": "1h", "REAPER_REMOVE_SECRETS": "false"}, own: env{"REAPER_REMOVE_SECRETS": "true"}, typed: []string{"grace=1s"},
			want: "[file] 1s true 1h0m0s false",
		},
	} {
		s, err := load(t, shared, test.own, test.typed...)
		if err == nil {
			err = s.Heed(config.Service{Name: "the unit", Args: strings.Fields("reaper run --env-file " + s.EnvFile + " " + test.args), Variables: test.unit})
		}
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		wait := "off"
		if s.RemoveDirsAfter != nil {
			wait = s.RemoveDirsAfter.String()
		}
		if got := fmt.Sprintf("%v %s %t %s %t", s.Keep, s.Grace, s.RemoveSecrets, wait, s.RemoveVolumes); got != test.want || s.DryRun {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
		if test.fromUnit != "" && !strings.HasSuffix(s.Origin(test.fromUnit), " of the unit") {
			t.Errorf("%s: the origin is %q", name, s.Origin(test.fromUnit))
		}
	}
}

func TestAServiceWhoseSettingsAreBadIsNotPassedOver(t *testing.T) {
	s, err := load(t, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	err = s.Heed(config.Service{Name: "the unit", Variables: env{"REAPER_KEEP": "db.*", "REAPER_ENV_FILE": s.EnvFile}})
	if !strings.Contains(fmt.Sprint(err), "the settings of the unit: REAPER_KEEP") {
		t.Error(err)
	}
}

func TestPrestartOnlyObservesIfTheServiceDoes(t *testing.T) {
	own := env{"REAPER_ENV_FILE": os.DevNull}
	for args, want := range map[string]bool{"reaper run": false, "reaper run --dry-run": true} {
		s, err := config.Load(config.Sources|config.Deciding|config.Acting|config.Prestart, nil, own)
		if err == nil {
			err = s.Heed(config.Service{Name: "the unit", Args: strings.Fields(args), Variables: own})
		}
		if err != nil || s.DryRun != want {
			t.Errorf("beside %q: %v, %v", args, s.DryRun, err)
		}
	}
}
