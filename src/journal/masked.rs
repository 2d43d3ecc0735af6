//! An event as it may be stored.

use std::borrow::Cow;

use super::Event;
use crate::mask;

impl Event {
    /// A [`super::Process`] is masked when it is made, and a command before it is cut.
    pub(super) fn masked(&self) -> Cow<'_, Self> {
        let Some(masks) = mask::known() else { return Cow::Borrowed(self) };
        let mut paths = self.path.iter().chain(&self.from).chain(&self.links).chain(&self.made);
        let lists = self.grants.iter().chain(&self.options).flatten();
        let mut texts = self.detail.iter().chain(&self.host).chain(&self.service).chain(lists);
        if !paths.any(|it| masks.paths.is_in(it.as_bytes()))
            && !texts.any(|it| masks.text.is_in(it.as_bytes()))
        {
            return Cow::Borrowed(self);
        }
        let mut event = self.clone();
        let lists = event.links.iter_mut().chain(&mut event.made);
        for path in event.path.iter_mut().chain(&mut event.from).chain(lists) {
            *path = mask::path(path);
        }
        let lists = event.grants.iter_mut().chain(&mut event.options).flatten();
        for text in
            event.detail.iter_mut().chain(&mut event.host).chain(&mut event.service).chain(lists)
        {
            if let Some(masked) = masks.text.text(text) {
                *text = masked;
            }
        }
        let hide = |text: &String| masks.text.text(text).unwrap_or_else(|| text.clone());
        event.origins = self.origins.as_ref().map(|origins| {
            origins.iter().map(|(grant, origin)| (hide(grant), origin.clone())).collect()
        });
        Cow::Owned(event)
    }
}
