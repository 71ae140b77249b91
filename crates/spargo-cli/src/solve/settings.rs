//! The library's table of options, as flags.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, builder::PossibleValuesParser};
use spargo::{Method, Options, Placement, Result, Setting, SettingKind, distributed::Ranks};

/// The flags that were given, with their values.
pub struct Settings(Vec<(&'static Setting, String)>);

fn flag(setting: &Setting) -> String {
    setting.name.replace('_', "-")
}

impl Settings {
    pub fn options(&self, ranks: &Ranks) -> Result<Options> {
        self.0.iter().try_fold(Options::default().device(Placement::Auto), |options, (setting, text)| {
            match setting.name {
                "device" => options.set("device", &ranks.device_name(text)),
                name => options.set(name, text),
            }
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(setting, _)| setting.name == name)
    }

    /// The given flags that only this kind of method has a use for.
    pub fn only_for(&self, method: Method) -> Vec<String> {
        let settings = self.0.iter().map(|(setting, _)| *setting);
        settings
            .filter(|setting| setting.only_for == Some(method))
            .map(|setting| format!("--{}", flag(setting)))
            .collect()
    }
}

impl Args for Settings {
    fn augment_args(command: Command) -> Command {
        command.args(Setting::ALL.iter().map(|setting| {
            let argument = Arg::new(setting.name).long(flag(setting)).help(setting.help);
            match setting.kind {
                SettingKind::Flag => argument.action(ArgAction::SetTrue),
                SettingKind::Count => argument.value_name("N"),
                SettingKind::Number => argument.value_name("X").allow_hyphen_values(true),
                SettingKind::Choice(words) => argument
                    .value_name("NAME")
                    .value_parser(PossibleValuesParser::new(words))
                    .ignore_case(true),
                SettingKind::Text => argument.value_name("NAME"),
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let text = |setting: &Setting| match setting.kind {
            SettingKind::Flag => matches.get_flag(setting.name).then(|| "true".into()),
            _ => matches.get_one::<String>(setting.name).map(|text| text.to_lowercase()),
        };
        Ok(Self(Setting::ALL.iter().filter_map(|setting| Some((setting, text(setting)?))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|settings| *self = settings)
    }
}
