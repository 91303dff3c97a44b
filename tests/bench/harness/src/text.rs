//! The texts that are echoed.

#[derive(Clone, Copy)]
pub enum Text {
    /// What tools tend to return: prose, code and logs, with a little non-ASCII. About one byte
    /// in seventeen needs a JSON escape.
    Mixed,
    /// ASCII that needs no escape.
    Plain,
    /// Chinese, Japanese and Korean, at three bytes a character.
    Cjk,
}

impl Text {
    /// Exactly `bytes` of it.
    pub fn sample(self, bytes: usize) -> String {
        let mut text = String::new();
        let mut section = 0;
        while text.len() < bytes {
            section += 1;
            text += &self.section(section);
        }
        text.truncate(text.floor_char_boundary(bytes));
        let padding = ".".repeat(bytes - text.len());
        text + &padding
    }

    fn section(self, section: usize) -> String {
        match self {
            Self::Mixed => format!(
                "## Import {section}\n\n\
                 The nightly import stopped at the café's order, whose total was \"12,50 €\" where \
                 the parser expects a plain number. It now retries with the shop's locale.\n\n\
                 fn load(path: &Path) -> Result<Order> {{\n\
                 \tlet text = fs::read_to_string(path).context(\"reading the order\")?;\n\
                 \tparse(text.trim_end_matches('\\n'))\n\
                 }}\n\n\
                 WARN import: skipped file=\"D:\\orders\\{section}.csv\" line={line}\n\n",
                line = section * 37,
            ),
            Self::Plain => format!(
                "Order {section} left the warehouse on Monday, and the carrier expects to deliver \
                 it before the end of the week. "
            ),
            Self::Cjk => format!(
                "订单{section}已于周一离开仓库，预计本周内送达。\
                 注文は月曜日に倉庫から発送され、今週中に届く予定です。\
                 주문은 월요일에 창고에서 출발했으며 이번 주 안에 도착할 예정입니다.\n"
            ),
        }
    }
}
